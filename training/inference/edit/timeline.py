"""The timeline of a studio's file, as keyframes for a film."""

from dataclasses import dataclass, replace
from pathlib import Path

from dnnlib.errors import SteadyGANError
from training.inference.edit.direction_files import read_directions
from training.inference.edit.pose import Directions, Keyframe, file_within, pose_of
from training.inference.edit.work import TimelineSpec, read_work
from training.inference.options import Fit, Size
from training.networks.interfaces import LatentSampler


@dataclass(frozen=True)
class Timeline:
    keyframes: list[Keyframe]
    easing: str
    fps: float


def timeline_of(G: LatentSampler, spec: TimelineSpec, directions: Directions, folder: Path) -> Timeline:
    if not spec.keyframes:
        raise SteadyGANError("The timeline has no keyframes. Add some pictures to it in the studio.")
    keyframes = [
        Keyframe(pose_of(G, each.picture, directions, folder), max(int(each.seconds * spec.fps + 0.5), 1))
        for each in spec.keyframes
    ]
    return Timeline(keyframes, spec.easing, spec.fps)


def read_timeline(path: Path, G: LatentSampler, size: Size | None = None, fit: Fit | None = None) -> Timeline:
    """A `size` or a `fit` replaces that of each keyframe."""
    work, folder = read_work(path), path.parent
    needed = work.directions if any(each.picture.edits for each in work.timeline.keyframes) else ()
    keyframes = tuple(
        replace(each, picture=replace(each.picture, size=size or each.picture.size, fit=fit or each.picture.fit))
        for each in work.timeline.keyframes
    )
    spec = replace(work.timeline, keyframes=keyframes)
    return timeline_of(G, spec, read_directions([file_within(folder, name) for name in needed], G), folder)
