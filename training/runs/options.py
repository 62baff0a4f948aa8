"""The flags of `train` that `Execution` does not declare. Nothing here imports PyTorch, so that `--help` is quick."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from dnnlib.options import Option, declared

_PRESETS = (
    "prints: large pictures from photographs (default with --time). quick: small ones, soon. "
    "StyleGAN2: auto (default), stylegan2, paper256, paper512, paper1024, cifar. "
    "StyleGAN3: stylegan3-t, stylegan3-r. Projected GAN: fastgan, fastgan_lite, projected-stylegan2. "
    "Others: r3gan, dcgan, lsgan, wgan-gp, sngan, dpgan, mspie, pggan, pix2pix, cyclegan, singan, ddpm, "
    "classifier. Or a TOML file, or a plug-in: a .py file or an installed name."
)


@dataclass(frozen=True, kw_only=True)
class Shorthand(Option):
    """A flag that stands for settings: for those of `keys` that the recipe has. Their own limits check it."""

    keys: tuple[str, ...]


def sets(keys: str, metavar: str, text: str, default: str = "preset") -> Shorthand:
    return Shorthand(text, keys=tuple(keys.split()), metavar=metavar, default=default)


@dataclass(frozen=True, kw_only=True)
class Subject:
    """What is trained, and on what."""

    data: Annotated[str | None, Option("Training pictures. Required for a new run.", metavar="ZIP|DIR")] = None
    data_b: Annotated[
        str | None, Option("The second data set of cyclegan, or the targets of pix2pix.", metavar="ZIP|DIR")
    ] = None
    cfg: Annotated[str | None, Option(_PRESETS, metavar="NAME|FILE")] = None
    plugin: Annotated[str | None, Option("With --resume: the plug-in that the run needs.", metavar="FILE")] = None


@dataclass(frozen=True, kw_only=True)
class SettingFlags:
    batch: Annotated[Any, sets("training.batch", "INT", "Pictures per step, over all rounds and GPUs.")] = None
    seed: Annotated[Any, sets("training.seed", "INT", "With --batch, defines the run.", "0")] = None
    cond: Annotated[Any, sets("data.cond", "[BOOL]", "Train on the data set's labels.", "")] = None
    mirror: Annotated[Any, sets("data.mirror", "[BOOL]", "Add a left-right flipped copy of each picture.", "")] = None
    subset: Annotated[Any, sets("data.subset", "INT", "Use only this many pictures, chosen by the seed.", "all")] = None
    gamma: Annotated[Any, sets("loss.gamma", "FLOAT", "R1's weight, or r3gan's first of R1 and R2; 0: none.")] = None
    glr: Annotated[Any, sets("generator.lr network.lr", "FLOAT", "G's learning rate.")] = None
    dlr: Annotated[Any, sets("discriminator.lr", "FLOAT", "D's learning rate.")] = None
    cbase: Annotated[
        Any,
        sets(
            "generator.cbase discriminator.cbase network.cbase",
            "INT",
            "Width. In StyleGAN2, a layer of side r has min(cbase / r, cmax) channels.",
        ),
    ] = None
    cmax: Annotated[
        Any, sets("generator.cmax discriminator.cmax network.cmax", "INT", "The most channels in a layer.")
    ] = None
    map_depth: Annotated[Any, sets("generator.map_depth", "INT", "Mapping layers.")] = None
    mbstd_group: Annotated[Any, sets("discriminator.mbstd_group", "INT", "Pictures in a minibatch-stddev group.")] = (
        None
    )
    freezed: Annotated[
        Any, sets("discriminator.freezed", "INT", "Freeze this many layers of D, counted from its input.", "0")
    ] = None
    aug: Annotated[
        Any, sets("augment.mode", "ada|fixed|diffaugment|noaug", "Augmentation before D. r3gan also has scheduled.")
    ] = None
    p: Annotated[
        Any, sets("augment.p", "FLOAT", "The probability for --aug=fixed, or the last for scheduled.", "0.2; r3gan 0.3")
    ] = None
    target: Annotated[Any, sets("augment.target", "FLOAT", "The set point for --aug=ada.", "0.6")] = None
    augpipe: Annotated[
        Any, sets("augment.pipe", "NAME", "blit, geom, color, filter, noise, cutout, or bg to bgcfnc.", "bgc")
    ] = None
    set: Annotated[Any, Option("Any setting that --dry-run lists.", metavar="SECTION.KEY=VALUE", repeatable=True)] = ()


@dataclass(frozen=True, kw_only=True)
class BudgetFlags:
    """How much a run may spend."""

    time: Annotated[
        Any,
        Option(
            "Such as 15m or 2h. Converts --data, and chooses size, width and length to fit. "
            "With --resume=RUN, trains that much longer.",
            metavar="DURATION",
        ),
    ] = None
    resolution: Annotated[
        Any, Option("With --time: the size to train at, or to grow to.", default="chosen", metavar="N|WxH")
    ] = None
    kimg: Annotated[Any, sets("training.kimg", "FLOAT", "Length, in thousands of real pictures.")] = None
    dp_epsilon: Annotated[
        Any, sets("privacy.epsilon", "FLOAT", "Train with differential privacy, and stop at this budget.", "")
    ] = None
    dp_delta: Annotated[
        Any, sets("privacy.delta", "FLOAT", "The delta of that guarantee.", "the smaller of 1e-5 and 0.1 / pictures")
    ] = None


@dataclass(frozen=True, kw_only=True)
class NvidiaFlags:
    fp32: Annotated[bool, Option("The same as --precision=fp32.", metavar="[BOOL]")] = False
    nhwc: Annotated[bool, Option("Has no effect: everything is channels-last.", metavar="[BOOL]")] = False


@dataclass(frozen=True, kw_only=True)
class Launch:
    """Where a run starts from, and what it writes."""

    resume: Annotated[str | None, Option("Continue a run exactly. Needs no other flag.", metavar="RUN|FILE|latest")] = (
        None
    )
    accept_data: Annotated[
        bool, Option("With --resume: go on with the pictures as they are now.", metavar="[BOOL]")
    ] = False
    accept_plugin: Annotated[
        bool, Option("With --resume: go on although the plug-in's code has changed.", metavar="[BOOL]")
    ] = False
    init_from: Annotated[
        str | None,
        Option("Start a new run from a network's weights. See `steadygan networks`.", metavar="RUN|FILE|URL|NAME"),
    ] = None
    outdir: Annotated[Path | None, Option("Where run folders go.", default="runs", metavar="DIR")] = None
    desc: Annotated[str | None, Option("Added to the run folder's name.")] = None
    trace: Annotated[Path | None, Option("Write what each round of each phase receives, as JSON lines.")] = None
    profile: Annotated[bool, Option("Write a PyTorch trace of the first steps to the run folder.")] = False
    dry_run: Annotated[bool, Option("Show the resolved options, and write nothing.", flag="-n --dry-run")] = False


SETTING_FLAGS = {
    name: field.option.keys
    for name, field in (declared(SettingFlags) | declared(BudgetFlags)).items()
    if isinstance(field.option, Shorthand)
}
