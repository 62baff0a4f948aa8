"""The flags of `explore`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from dnnlib.options import Option, shown
from training.inference.options import Device, Features


def _address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:([\w.-]+):)?([0-9]{1,5})", text.strip())
    if not match:
        raise ValueError(f"must be a port, or an address and a port, as in 9000 or 0.0.0.0:9000; not {shown(text)}")
    return match[1] or "127.0.0.1", int(match[2])


@dataclass(frozen=True, kw_only=True)
class ExploreOptions:
    outdir: Annotated[Path | None, Option("Where the work is kept.", default="a folder in studio/", metavar="DIR")] = (
        None
    )
    port: Annotated[int, Option("On 127.0.0.1; 0 for any free one.", low=0, high=65535)] = 8765
    browser: Annotated[bool, Option("Open the page, if there is a screen.", default="1", metavar="BOOL")] = True
    osc: Annotated[
        tuple[str, int] | None,
        Option(
            "Listen for OSC on this UDP port, on 127.0.0.1 unless an address is named.",
            low=0,
            high=65535,
            default="off",
            metavar="[ADDRESS:]PORT",
            parse=_address,
        ),
    ] = None
    features: Features | None = None
    device: Device = "auto"
