"""Which licence a shared network comes under: its sources' where they bind it, and otherwise its owner's choice."""

from collections.abc import Sequence
from dataclasses import dataclass

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from training.engine.model import Source
from training.inference.export_options import UNNAMED_LICENCES

# These let a derived work have other terms. Any other licence is taken to pass its own on.
_PERMISSIVE = {"mit", "apache-2.0", "bsd", "bsd-2-clause", "bsd-3-clause", "isc", "cc0-1.0", "unlicense", "cc-by-4.0"}


@dataclass(frozen=True)
class Terms:
    licences: tuple[str, ...]  # all of them apply; empty if none is known or chosen
    is_chosen: bool  # by the user, and not taken from the sources
    unknown: tuple[Source, ...]  # the sources whose licence we cannot name


def terms_of(sources: Sequence[Source], wanted: str | None) -> Terms:
    unknown = tuple(source for source in sources if source.licence in UNNAMED_LICENCES)
    known = [source for source in sources if source not in unknown]
    binding = [source for source in known if source.licence not in _PERMISSIVE]
    for source in binding:
        if wanted not in (None, source.licence):
            raise SteadyGANError(
                f"This network has weights from {source.name}, whose licence ({source.licence}) follows it, "
                f"so it cannot be shared as {wanted}. Leave out --licence."
            )
    if wanted and not binding:
        return Terms((wanted,), True, unknown)
    # A permissive source says nothing of what an unknown one allows.
    followed = binding or ([] if unknown else known)
    return Terms(tuple(dict.fromkeys(source.licence for source in followed)), False, unknown)


def warn_if_unsettled(terms: Terms) -> None:
    if terms.unknown:
        names = " and ".join(source.name for source in terms.unknown)
        warn(f"The licence of {names} is unknown, and the card says so. Find it out before you publish.")
    elif not terms.licences:
        warn("The card names no licence. To choose one, give --licence, as in --licence=mit.")
