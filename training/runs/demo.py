"""A first run that needs no data of one's own."""

from pathlib import Path
from typing import Any

from training.data.convert.options import ConvertOptions
from training.data.convert.tool import convert
from training.runs.launch import train
from training.runs.request import make_request
from training.runs.worker import Ending

# Two rounds a batch, to show accumulation.
DEMO_OPTIONS = {"cfg": "quick", "cond": True, "batch_gpu": 16, "tick": 8, "snap": 1}


def run_demo(data_folder: Path, outdir: Path, **options: Any) -> Ending:
    data = outdir / "fashion-demo.zip"  # stays, so that the run can be resumed and measured
    request = make_request(DEMO_OPTIONS | options | {"data": data, "outdir": outdir})
    if not data.exists():
        convert(ConvertOptions(str(data_folder / "train-images-idx3-ubyte.gz"), str(data), workers=1))
    return train(request)
