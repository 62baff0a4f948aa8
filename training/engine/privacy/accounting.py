"""The ledger of every step that may have left a trace of the data, and its epsilon by Opacus's Rényi accountant."""

import bisect
import dataclasses
import functools
import hashlib
import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from dnnlib.errors import SteadyGANError, import_extra
from dnnlib.files import cache_folder, write_text

LEDGER_FILE = "privacy-ledger.json"
_HIGHER_ORDERS = [80, 128, 256, 512, 1024]  # Opacus's own end at 63, which cannot certify a small epsilon
_LEAST_NOISE, _MOST_NOISE, _PRECISION = 0.1, 1e4, 1.002


class Spending(NamedTuple):
    """As Opacus lists its history."""

    noise_multiplier: float
    sample_rate: float
    steps: int


@dataclass(frozen=True)
class Ledger:
    identity: str  # tells a run's ledger file from another run's
    epsilon: float  # the budget
    delta: float
    noise_multiplier: float
    spent: tuple[Spending, ...] = ()  # by this run and its ancestors
    folder: str = ""  # where its file is kept
    has_data_note: bool = False  # whether `note_data` was called for it

    @property
    def steps(self) -> int:
        return sum(entry.steps for entry in self.spent)

    def charged(self, sample_rate: float, steps: int) -> "Ledger":
        spent = self.spent
        if spent and spent[-1][:2] == (self.noise_multiplier, sample_rate):
            spent, steps = spent[:-1], steps + spent[-1].steps
        added = [Spending(self.noise_multiplier, sample_rate, steps)] if steps else []
        return dataclasses.replace(self, spent=(*spent, *added))

    def write(self) -> None:
        write_text(Path(self.folder) / LEDGER_FILE, json.dumps(dataclasses.asdict(self)) + "\n")


def read_ledger(folder: Path) -> Ledger | None:
    path = folder / LEDGER_FILE
    try:
        return TypeAdapter(Ledger).validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError:
        raise SteadyGANError(
            f"{path} is damaged, so the privacy that the run has spent is unknown. Restore the file."
        ) from None


def latest_ledger(saved: Ledger, snapshot: Path) -> Ledger | None:
    """A snapshot's own copy misses the steps taken after it. None if the run's file cannot be found."""
    files = [read_ledger(folder) for folder in (snapshot.parent, Path(saved.folder))]
    own = [ledger for ledger in files if ledger is not None and ledger.identity == saved.identity]
    return max([*own, saved], key=lambda ledger: ledger.steps) if own else None


def data_note_path(ledger: Ledger) -> Path:
    """Not in the run's folder, which may be published: a fingerprint confirms a guess at the pictures."""
    return cache_folder("private-runs") / hashlib.sha256(ledger.identity.encode()).hexdigest()[:16]


def note_data(ledger: Ledger, fingerprint: str) -> None:
    path = data_note_path(ledger)
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        write_text(path, fingerprint)
    except (OSError, SteadyGANError) as error:
        raise SteadyGANError(
            f"A private run keeps its data's fingerprint in {path.parent}, and cannot ({error}). "
            "Set STEADYGAN_CACHE to a writable folder that you will not publish."
        ) from None


def _accountants() -> ModuleType:
    return import_extra("opacus.accountants", "privacy", "Private training")


def _orders() -> list[float]:
    return _accountants().RDPAccountant.DEFAULT_ALPHAS + _HIGHER_ORDERS


@functools.cache
def _divergences(noise_multiplier: float, sample_rate: float) -> np.ndarray:
    """Of one step. RDPAccountant would work them out anew, for a third of a second, at each question."""
    compute = _accountants().analysis.rdp.compute_rdp
    return compute(q=sample_rate, noise_multiplier=noise_multiplier, steps=1, orders=_orders())


def epsilon_spent(ledger: Ledger) -> float:
    if not ledger.spent:
        return 0.0
    total = sum(steps * _divergences(noise, rate) for noise, rate, steps in ledger.spent)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Optimal order is the")  # the bound is then loose, and still holds
        epsilon, _ = _accountants().analysis.rdp.get_privacy_spent(orders=_orders(), rdp=total, delta=ledger.delta)
    return float(epsilon)


def _is_within_budget(ledger: Ledger) -> bool:
    return epsilon_spent(ledger) <= ledger.epsilon


def calibrated(ledger: Ledger, sample_rate: float, steps: int) -> Ledger:
    """With the least noise that keeps this many further steps within the budget."""

    def suffices(noise: float) -> bool:
        return _is_within_budget(dataclasses.replace(ledger, noise_multiplier=noise).charged(sample_rate, steps))

    low, high = _LEAST_NOISE, _MOST_NOISE
    if not suffices(high):
        earlier = f" Earlier runs have spent {epsilon_spent(ledger):.3g}, which counts." if ledger.spent else ""
        raise SteadyGANError(f"No amount of noise fits this run into --dp-epsilon={ledger.epsilon:g}.{earlier}")
    while high > low * _PRECISION:
        middle = (low * high) ** 0.5
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return dataclasses.replace(ledger, noise_multiplier=high)


def affordable_steps(ledger: Ledger, sample_rate: float, wanted: int) -> int:
    """How many of the wanted steps the rest of the budget allows."""
    counts = range(1, wanted + 1)
    return bisect.bisect(counts, False, key=lambda steps: not _is_within_budget(ledger.charged(sample_rate, steps)))
