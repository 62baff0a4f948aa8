"""Follows a page as its reader would: saves its files and runs its commands, on a smaller scale."""

import re
import shlex
from pathlib import Path

import numpy as np
from PIL import Image

from tests.support import cli


def blocks_in(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands_in(text, smaller):
    """Each line of the `sh` blocks, as words. `smaller` maps flags of the page to those that take their place."""
    lines = [shlex.split(line, comments=True) for block in blocks_in(text, "sh") for line in block.splitlines()]
    assert smaller.keys() <= {word for line in lines for word in line}, "the page no longer has such a flag"
    return [[new for word in line for new in smaller.get(word, word).split()] for line in lines if line]


def filled_in(words):
    """With a run's folder in place of `runs/00000-...`."""

    def folder(match):
        (found,) = Path().glob(f"{match[1]}*")
        return str(found)

    return [re.sub(r"(runs/\d{5}-)\.\.\.", folder, word) for word in words]


def follow(page, smaller):
    """In the current folder. Gives each command's output."""
    text, outputs = page.read_text(encoding="utf-8"), []
    for name, source in zip(re.findall(r"Save this as `(.+?)`", text), blocks_in(text, "python"), strict=True):
        Path(name).write_text(source, encoding="utf-8")
    for program, *arguments in commands_in(text, smaller):
        assert program == "steadygan"
        result = cli(*filled_in(arguments))
        assert result.exit_code == 0, f"{arguments}\n{result.output}"
        outputs.append(result.output)
    return outputs


def write_photographs(folder, count=12):
    """JPEG files of two sizes."""
    folder.mkdir()
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (count, 4, 6, 3), np.uint8)):
        size = (48, 32) if index % 2 else (60, 40)
        Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC).save(folder / f"IMG_{index:04d}.jpg")
