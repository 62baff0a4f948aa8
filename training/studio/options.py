"""The flags of `explore`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from dnnlib.options import Option
from training.inference.options import Device, Features


@dataclass(frozen=True, kw_only=True)
class ExploreOptions:
    outdir: Annotated[
        Path | None, Option("Where the work is kept.", default="the network's own, in studio/", metavar="DIR")
    ] = None
    port: Annotated[int, Option("On 127.0.0.1; 0 for any free one.", low=0, high=65535)] = 8765
    browser: Annotated[bool, Option("Open the page, if there is a screen.", default="1", metavar="BOOL")] = True
    features: Features | None = None
    device: Device = "auto"
