"""Why the installed PyTorch cannot use an NVIDIA card, and which build can."""

import importlib.util
import os
import re
import subprocess
import warnings

import torch

from dnnlib.errors import first_line

_OLDEST_DRIVER = {12: 525, 13: 580}  # by CUDA's major version
_DRIVER_FAULT = re.compile(r"too old|Error 80[34]")  # 803 and 804: the driver and its libraries do not match


def has_cuda() -> bool:
    with warnings.catch_warnings(action="ignore"):  # `card_problem` says it, with the remedy
        return torch.cuda.is_available()


def card_problem(index: int = 0) -> str | None:
    """None if the card works, and also if there is none, or the user has hidden it."""
    with warnings.catch_warnings(action="ignore"):
        return _missing_kernels(index) if torch.cuda.is_available() else _unseen_card()


def _missing_kernels(index: int) -> str | None:
    # ROCm names its targets otherwise, and users map their cards onto them.
    targets = [] if torch.version.hip else re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not targets:
        return None
    capability = torch.cuda.get_device_capability(index)
    for kind, major, minor in targets:
        # Machine code runs on later cards of its own generation; PTX is compiled for any later card.
        if (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0]):
            return None
    card = f"{torch.cuda.get_device_name(index)} (card {index}, sm_{capability[0]}{capability[1]})"
    others = " CUDA_VISIBLE_DEVICES chooses other cards." if torch.cuda.device_count() > 1 else ""
    return f"PyTorch {torch.__version__} has no kernels for the {card}.{others} {_remedy(capability, _driver())}"


def _unseen_card() -> str | None:
    names = _ask_driver("name")
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
    index = int(first) if first.isdecimal() else 0
    if not (first.isdecimal() or first.startswith(("GPU-", "MIG-"))) or index >= max(len(names), 1):
        return None
    failure = _failure_to_start() if torch.version.cuda else ""
    if not names and not _DRIVER_FAULT.search(failure):
        return None
    subject = f"PyTorch {torch.__version__} cannot use the {names[index] if names else 'NVIDIA card'}"
    stated = re.fullmatch(r"(\d+)\.(\d+)", "".join(_ask_driver("compute_cap")[index : index + 1]))
    capability, driver = (int(stated[1]), int(stated[2])) if stated else None, _driver()
    if not torch.version.cuda:
        return f"{subject}: it was built without CUDA. {_remedy(capability, driver)}"
    needed = _OLDEST_DRIVER.get(int(torch.version.cuda.partition(".")[0]), 0)
    if "too old" in failure or 0 < driver < needed:
        return f"{subject}: the driver is too old for CUDA {torch.version.cuda}. {_remedy(capability, driver)}"
    return f"{subject}: CUDA does not start ({failure}). Restart the machine, or reinstall the NVIDIA driver."


def _failure_to_start() -> str:
    """`is_available` gives its reason only once in a process; this does every time."""
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        return first_line(error)
    return ""


def _remedy(capability: tuple[int, int] | None, driver: int) -> str:
    """Builds for CUDA 12.6 serve sm_50 to sm_90, and those for 13.0 start at sm_75."""
    if capability and capability < (5, 0):
        return "No build of PyTorch 2.9 or later serves so old a card."
    if capability and capability >= (13, 0):
        return "Take the install line for the newest CUDA from https://pytorch.org/get-started/locally/"
    use_13 = capability is not None and capability >= ((7, 5) if driver >= _OLDEST_DRIVER[13] else (10, 0))
    build, needed = ("cu130", _OLDEST_DRIVER[13]) if use_13 else ("cu126", _OLDEST_DRIVER[12])
    update = f"update the NVIDIA driver to {needed} or later, and " if 0 < driver < needed else ""
    packages = "torch torchvision" if importlib.util.find_spec("torchvision") else "torch"  # they must match
    install = f"pip install --force-reinstall {packages} --index-url https://download.pytorch.org/whl/{build}"
    return f"To use the card, {update}run:\n  {install}"


def _driver() -> int:
    """Its major version, or 0."""
    match = re.match(r"\d+", " ".join(_ask_driver("driver_version")))
    return int(match[0]) if match else 0


def _ask_driver(field: str) -> list[str]:
    """One answer for each card. One field at a time, because old drivers refuse a query that has a new one."""
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return answer.stdout.strip().splitlines()
