"""The command that makes one of the studio's pictures or films again."""

from collections.abc import Sequence

from dnnlib.shell import shell_line
from training.inference.edit.spec import PictureSpec, list_text
from training.studio.networks import Networks
from training.studio.workspace import Workspace


def picture_command(networks: Networks, snapshot: str | None, space: Workspace, spec: PictureSpec) -> str:
    flags = [f"--seeds={spec.seed}" if spec.projection is None else f"--projected-w={space.folder / spec.projection}"]
    if spec.projection is None or spec.uses_other_seeds:
        if spec.label is not None:
            flags.append(f"--class={spec.label}")
        if spec.trunc != 1:
            flags.append(f"--trunc={spec.trunc}")
    if any(spec.drag):
        flags.append(f"--drag={spec.drag[0]},{spec.drag[1]}")
    if spec.mix and spec.mix.styles != ():
        flags.append(f"--mix={spec.mix.seed}{_at(spec.mix.styles)}")
    edits = [edit for edit in spec.edits if edit.styles != ()]
    flags += dict.fromkeys(f"--directions={space.folder / space.file_of[edit.direction]}" for edit in edits)
    flags += [f"--edit={edit.direction}={edit.amount}{_at(edit.styles)}" for edit in edits]
    flags += [f"--bend={bend}" for bend in spec.bends if not bend.is_neutral]
    if any(spec.translate):
        flags.append(f"--translate={spec.translate[0]},{spec.translate[1]}")
    if spec.rotate:
        flags.append(f"--rotate={spec.rotate}")
    if spec.size:
        flags.append(f"--size={spec.size[0]}x{spec.size[1]}")
    if spec.fit:
        flags.append(f"--fit={spec.fit}")
    return command_for("generate", networks, snapshot, *flags, "--outdir=out")


def command_for(name: str, networks: Networks, snapshot: str | None, *flags: str) -> str:
    plugin = [f"--plugin={networks.plugin}"] if networks.plugin else []
    return shell_line(["steadygan", name, f"--network={networks.source_at(snapshot)}", *plugin, *flags])


def _at(styles: Sequence[int] | None) -> str:
    return "" if styles is None else f"@{list_text(styles)}"
