"""What a tick reports: the count, mean and spread of logged values, wall-clock time and memory."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dnnlib.distributed.group import ProcessGroup
from dnnlib.memory import GIB, forget_device_peak, peak_device_bytes, resident_bytes

Summary = dict[str, dict[str, float]]  # name to num, mean and std
_ESTIMATE_STEPS, _ESTIMATE_SECONDS = 32, 20.0


def single(value: float) -> dict[str, float]:
    return {"num": 1, "mean": value, "std": 0.0}


class Statistics:
    def __init__(self) -> None:
        self._moments: dict[str, np.ndarray] = defaultdict(partial(np.zeros, 3))  # count, sum, sum of squares

    def add(self, values: Mapping[str, Tensor]) -> None:
        for name, part in values.items():
            samples = part.flatten().cpu().double().numpy()
            self._moments[name] += np.array([len(samples), samples.sum(), samples @ samples])

    def collect(self, group: ProcessGroup) -> Summary:
        """Over all processes; then start afresh."""
        shares = group.gather(dict(self._moments))
        self._moments.clear()
        totals = {name: np.sum([s[name] for s in shares if name in s], 0) for share in shares for name in share}
        return {name: _summarised(*total.tolist()) for name, total in totals.items() if math.isfinite(total[2])}


def _summarised(count: float, total: float, squares: float) -> dict[str, float]:
    return {"num": int(count), "mean": total / count, "std": math.sqrt(max(squares / count - (total / count) ** 2, 0))}


class Clock:
    def __init__(self, earlier_seconds: float, images: int) -> None:
        self._tick_start, self._tick_images = time.monotonic(), images
        self._origin = self._tick_start - earlier_seconds
        self._step_seconds: list[float] | None = []
        self.maintenance_seconds = 0.0  # since the last tick
        self._tuned_phases: set[str] = set()

    @property
    def total_seconds(self) -> float:
        return time.monotonic() - self._origin

    def estimate_once(self, step_seconds: float) -> float | None:
        """Seconds per step, given at the first step by which enough have been timed."""
        if self._step_seconds is None:
            return None
        self._step_seconds.append(step_seconds)
        timed = self._step_seconds[1:]  # the first one warms up, and runs every regulariser
        if len(timed) < _ESTIMATE_STEPS and sum(timed) < _ESTIMATE_SECONDS:
            return None
        self._step_seconds = None
        return sum(timed) / len(timed)

    def end_tick(self, images: int, phase_seconds: Mapping[str, float], device: torch.device) -> dict[str, float]:
        now, total = time.monotonic(), self.total_seconds
        values = {
            "Timing/total_sec": total,
            "Timing/total_hours": total / 3600,
            "Timing/total_days": total / 86400,
            "Timing/sec_per_tick": now - self._tick_start,
            "Timing/sec_per_kimg": (now - self._tick_start) / (images - self._tick_images) * 1000,
            "Timing/maintenance_sec": self.maintenance_seconds,
            **{f"Timing/{name}": seconds * 1000 for name, seconds in phase_seconds.items()},
            "Resources/cpu_mem_gb": resident_bytes() / GIB,
            **self._device_peaks(phase_seconds.keys(), device),
        }
        self._tick_start, self._tick_images, self.maintenance_seconds = now, images, 0.0
        return values

    def end_maintenance(self, seconds: float, device: torch.device) -> None:
        self.maintenance_seconds += seconds
        forget_device_peak(device)  # previews and metrics have convolutions of their own to tune

    def _device_peaks(self, phases: Collection[str], device: torch.device) -> dict[str, float]:
        """Of this tick. If a phase first ran in it, the peak is the autotuner's, and what is in use now stands in."""
        if torch.backends.cudnn.benchmark and not self._tuned_phases.issuperset(phases):
            self._tuned_phases.update(phases)
            forget_device_peak(device)
        allocated, reserved = peak_device_bytes(device)
        forget_device_peak(device)
        return {"Resources/peak_gpu_mem_gb": allocated / GIB, "Resources/peak_gpu_mem_reserved_gb": reserved / GIB}
