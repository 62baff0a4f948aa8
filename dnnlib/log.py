"""The one way to warn. A warning goes to the terminal, and to every other handler of the `steadygan` logger."""

import logging
import sys

from tqdm import tqdm

LOGGER = logging.getLogger("steadygan")
FORMAT = logging.Formatter("Warning: %(message)s")


class _Terminal(logging.Handler):
    """It writes above a progress bar, and to whatever stderr is at that moment."""

    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(FORMAT.format(record), file=sys.stderr)


LOGGER.addHandler(_Terminal())


def warn(text: str) -> None:
    LOGGER.warning(text)
