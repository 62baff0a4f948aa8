"""Networks by name: NVIDIA's aliases and published files, and `hf://owner/repo[/file]` on the Hugging Face hub."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from dnnlib.download import cache_path, local_file
from dnnlib.errors import SteadyGANError, describe_os_error, first_line, import_extra
from dnnlib.files import cache_folder, write_text
from training.engine.model import Source

NVIDIA_LICENCE = "NVIDIA Source Code License, non-commercial"
_ADA = "https://nvlabs-fi-cdn.nvidia.com/stylegan2-ada-pytorch/pretrained/"
_NGC = "https://api.ngc.nvidia.com/v2/models/nvidia/research/"
# By the start of a file's address: the licence of the repository that lists it.
_LICENCE_TEXTS = {
    _ADA: "https://nvlabs.github.io/stylegan2-ada-pytorch/license.html",
    f"{_NGC}stylegan": "https://github.com/NVlabs/stylegan3/blob/main/LICENSE.txt",
}
_NVIDIA_SITE = "https://nvlabs-fi-cdn.nvidia.com/"
# What stylegan2-ada-pytorch's --resume knows.
_ALIASES = {
    "ffhq256": (256, "ffhq-res256-mirror-paper256-noaug.pkl"),
    "ffhq512": (512, "ffhq-res512-mirror-stylegan2-noaug.pkl"),
    "ffhq1024": (1024, "ffhq-res1024-mirror-stylegan2-noaug.pkl"),
    "celebahq256": (256, "celebahq-res256-mirror-paper256-kimg100000-ada-target0.5.pkl"),
    "lsundog256": (256, "lsundog-res256-paper256-kimg100000-noaug.pkl"),
}
# From a data set to the sides at which NVIDIA has published a network.
_STYLEGAN2_SIDES = {
    "ffhq": (256, 512, 1024),
    "ffhqu": (256, 1024),
    "metfaces": (1024,),
    "metfacesu": (1024,),
    "afhqv2": (512,),
    "afhqcat": (512,),
    "afhqdog": (512,),
    "afhqwild": (512,),
    "brecahad": (512,),
    "cifar10": (32,),
    "celebahq": (256,),
    "lsundog": (256,),
}
_STYLEGAN3_SIDES = {"ffhq": (1024,), "ffhqu": (256, 1024), "metfaces": (1024,), "metfacesu": (1024,), "afhqv2": (512,)}
_R3GAN_SIDES = {"CIFAR10": 32, "FFHQ-64x64": 64, "FFHQ-256x256": 256, "ImgNet-32x32": 32, "ImgNet-64x64": 64}

HUB_GENERATOR = "generator.safetensors"  # in a folder from `export --format=hub`
_HUB = re.compile(r"hf:/+(.*)", re.IGNORECASE | re.DOTALL)  # a Path keeps only one of the two slashes
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_NETWORK_SUFFIXES = (".pkl", ".pt", ".pth", ".safetensors")
_LICENCE_NOTE = ".licence"  # beside a repository's files: what its card stated
_MOST_CHOICES = 20
_HUB_SECONDS = 60.0


@dataclass(frozen=True)
class Published:
    name: str
    cfg: str  # the preset that trains it on
    side: int  # of its pictures
    licence: str
    address: str


def published_networks() -> Iterator[Published]:
    for name, (side, file) in _ALIASES.items():
        yield Published(name, "stylegan2", side, NVIDIA_LICENCE, f"{_ADA}transfer-learning-source-nets/{file}")
    families = {"stylegan2": _STYLEGAN2_SIDES, "stylegan3-t": _STYLEGAN3_SIDES, "stylegan3-r": _STYLEGAN3_SIDES}
    for cfg, sets in families.items():
        folder = f"{_NGC}{cfg.partition('-')[0]}/versions/1/files/"
        for data, sides in sets.items():
            for side in sides:
                name = f"{cfg}-{data}-{side}x{side}"
                yield Published(name, cfg, side, NVIDIA_LICENCE, f"{folder}{name}.pkl")
    for data, side in _R3GAN_SIDES.items():
        name = f"hf://brownvc/R3GAN-{data}"
        yield Published(name, "r3gan", side, "none known", name)


def address_of(source: str) -> str:
    """Where the network of this name is published. Anything else, and a path that exists, stands for itself."""
    for network in published_networks():
        file = network.address.rpartition("/")[2]
        names = (network.name, file) if file.endswith(".pkl") else ()  # the hub's names are addresses already
        if source.lower() in names and not os.path.lexists(source):
            return network.address
    return source


def fetch(source: str | Path) -> Path:
    """As `local_file`, for a network: it may also be a name. The first download shows the licence."""
    text = source if isinstance(source, str) else Path(source).as_posix()
    if (on_hub := _HUB.fullmatch(text)) and not os.path.lexists(source):
        return _from_hub(on_hub[1])
    address = address_of(text)
    if licence_text := _licence_text(address):
        return local_file(address, _notice(address.rpartition("/")[2], NVIDIA_LICENCE, licence_text))
    return local_file(source if address == text else address)


def publication_of(path: Path, source: str | Path = "") -> Source | None:
    """Who published the file that `source` led to. None for a file of the user's. It need not exist any more."""
    name = re.sub(r"^[0-9a-f]{16}-", "", path.name)  # as it was called before it was downloaded
    for network in published_networks():
        if network.licence == NVIDIA_LICENCE and network.address.endswith(f"/{name.lower()}"):
            return Source(f"NVIDIA's {network.name}", NVIDIA_LICENCE, _licence_text(network.address) or "")
    if cache_path(_ADA + name).name == path.name:
        return Source(f"NVIDIA's {name}", NVIDIA_LICENCE, _LICENCE_TEXTS[_ADA])
    if str(source).startswith((_NVIDIA_SITE, *_LICENCE_TEXTS)):
        return Source(f"NVIDIA's {name}", NVIDIA_LICENCE, _licence_text(str(source)) or "")
    hub, place = cache_folder("hub").resolve(), path.resolve()
    if place.is_relative_to(hub):
        repository = "/".join(place.relative_to(hub).parts[:2])
        note = hub / repository / _LICENCE_NOTE
        return Source(f"hf://{repository}", note.read_text(encoding="utf-8") if note.is_file() else "")
    if place.parent == cache_folder("downloads").resolve():
        return Source("a downloaded network")  # its address may be secret
    return None


def _licence_text(address: str) -> str | None:
    return next((text for start, text in _LICENCE_TEXTS.items() if address.startswith(start)), None)


def _notice(name: str, licence: str, link: str) -> str:
    return f"Downloading {name}. Its licence: {licence}. See {link}"


def _from_hub(place: str) -> Path:
    """`place` is owner/repo[/file]. What was downloaded before needs no connection, and no extra."""
    parts = place.rstrip("/").split("/")
    repository, file = "/".join(parts[:2]), "/".join(parts[2:])
    if not _REPOSITORY.fullmatch(repository) or (file and not _is_plain(file)):
        raise SteadyGANError(f"hf://{place} is no name on the hub. Write hf://owner/repo, or hf://owner/repo/file.")
    # Not the client's own cache: that may hold a whole run folder, which commands would then write into.
    folder = cache_folder("hub") / repository
    choice = folder / ".network"  # the file that the repository's name alone stood for
    known = file or (choice.read_text(encoding="utf-8") if choice.is_file() else "")
    if known and (folder / known).is_file():
        return folder / known
    chosen = _download(repository, file, folder)
    if not file:
        write_text(choice, chosen)
    return folder / chosen


def _is_plain(file: str) -> bool:
    """Whether it stays inside its folder, on any system."""
    return not re.search(r"[\\:\0]", file) and all(part.strip(". ") for part in file.split("/"))


def _download(repository: str, file: str, folder: Path) -> str:
    """Gives the name of the file, which it chooses if there is none."""
    hub = import_extra("huggingface_hub", "hub", "A network named by hf://")
    try:
        info = hub.HfApi().model_info(repository, timeout=_HUB_SECONDS)
        file = _chosen(repository, file, [each.rfilename for each in info.siblings or ()])
        if not (folder / file).is_file():
            licences = [tag.removeprefix("license:") for tag in info.tags or () if tag.startswith("license:")]
            link = f"{hub.constants.ENDPOINT}/{repository}"
            print(_notice(f"hf://{repository}/{file}", ", ".join(licences) or "none stated", link), file=sys.stderr)
            hub.hf_hub_download(repository, file, local_dir=folder)
            write_text(folder / _LICENCE_NOTE, ", ".join(name for name in licences if name != "unknown"))
    except SteadyGANError:
        raise
    except Exception as error:  # the client's errors share no base class
        raise SteadyGANError(f"Cannot download hf://{repository}: {_reason(error)}.") from None
    return file


def _chosen(repository: str, file: str, files: Sequence[str]) -> str:
    networks = sorted(name for name in files if name.lower().endswith(_NETWORK_SUFFIXES) and _is_plain(name))
    if file in files:
        return file
    if not file and HUB_GENERATOR in networks:
        return HUB_GENERATOR
    if not file and len(networks) == 1:
        return networks[0]
    fault = f"has no file {file}" if file else f"holds {len(networks) or 'no'} network files"
    if not networks:
        raise SteadyGANError(f"hf://{repository} {fault}. No name there ends in {', '.join(_NETWORK_SUFFIXES)}.")
    choices = [f"hf://{repository}/{name}" for name in networks[:_MOST_CHOICES]]
    if len(networks) > _MOST_CHOICES:
        choices.append(f"and {len(networks) - _MOST_CHOICES} more")
    raise SteadyGANError("\n  ".join([f"hf://{repository} {fault}. Name one of:", *choices]))


def _reason(error: Exception) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):  # the hub does not tell a stranger which it is
        return "it does not exist, or it needs a login. Check the name, or log in with `hf auth login`"
    if isinstance(error, OSError) and error.filename:
        return f"{describe_os_error(error).rstrip('.')}. STEADYGAN_CACHE chooses another folder"
    return first_line(error)
