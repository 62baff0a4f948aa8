"""Flags and settings that would have no effect. They are refused, since whoever gave them expects another run."""

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from dnnlib.settings import Settings
from training.engine.policy import Policy
from training.runs.hardware import device_type
from training.runs.options import SETTING_FLAGS
from training.runs.plan import Plan
from training.runs.preset import DERIVED
from training.runs.request import flag_name, setting_name

# The settings that each mode of --aug reads.
_MODES = {
    "ada": ("augment.pipe", "augment.target", "augment.start_p", "augment.interval", "augment.speed_kimg"),
    "fixed": ("augment.pipe", "augment.p"),
    "scheduled": ("augment.pipe", "augment.p"),
    "diffaugment": ("diffaugment.colour", "diffaugment.shift", "diffaugment.cutout"),
}
# Each of these settings needs another that is neither 0 nor unset.
_NEEDS = {
    "critic.backbone_weights": "critic.backbone",
    "loss.r1_interval": "loss.gamma",
    "loss.pl_interval": "loss.pl_weight",
    "loss.pl_rate": "loss.pl_weight",
    "ema.ramp": "ema.half_life_kimg",
    "schedule.end_kimg": "schedule.decay_share",
    "pace.patience": "pace.accuracy",
}
_OF_NVIDIA = ("p", "target", "augpipe")  # scripts for its trainers give these in any mode


def idle_settings(settings: Settings) -> dict[str, str]:
    """Keys that the other settings leave without effect, each with the end of a sentence that says why."""
    reasons: dict[str, str] = {}
    mode = settings.get("augment.mode")
    for reader, keys in reversed(_MODES.items()) if mode else ():
        unread = set(keys) - set(_MODES.get(str(mode), ()))
        reasons |= dict.fromkeys(unread, f"with --aug={mode}; it needs --aug={reader}")
    for key, needed in _NEEDS.items():
        if not settings.get(needed, True):
            reasons[key] = f"while {setting_name(needed)} is {'unset' if settings[needed] is None else 0}"
    if settings["training.batch"]:
        reasons["growth.batches"] = "with a --batch for all stages; it needs --batch=0"
    return reasons | Policy.of(settings).idle_settings()


def refuse_idle_flags(plan: Plan) -> None:
    """Only warns of those that a script for NVIDIA's trainer, or for another machine, has reason to give."""
    request = plan.request
    for key, reason in _idle_among_given(plan).items():
        problem = f"{setting_name(key)} has no effect {reason}."
        if key not in request.overrides and any(key in SETTING_FLAGS[flag] for flag in _OF_NVIDIA):
            warn(problem, public=True)
        elif not plan.earlier or key in plan.changed:  # the command that started a run may always resume it
            raise SteadyGANError(f"{problem} Leave it out.")
    if request.accept_data and request.resume is None:
        raise SteadyGANError("--accept-data has no effect on a new run. Leave it out, or give --resume.")
    if request.accept_plugin and (request.resume is None or "+" not in plan.recipe):
        raise SteadyGANError("--accept-plugin has no effect, since no run with a plug-in is resumed. Leave it out.")
    if request.execution.get("kernels") == "fused" and not plan.blank.has_fused_ops:
        raise SteadyGANError("--kernels=fused has no effect: these networks have no fused kernels. Leave it out.")

    for flag in request.flags:
        keys = [key for key in SETTING_FLAGS[flag] if key in plan.settings]
        if all(key in request.overrides for key in keys):
            warn(f"{flag_name(flag)} has no effect, since --set gives {' and '.join(keys)} too.", public=True)
    if request.outdir and plan.folder and request.outdir.resolve() != plan.folder.absolute().parent.resolve():
        warn("--outdir has no effect, since the run continues in its own folder.", public=True)
    for name in ("allow_tf32", "nobench"):
        if request.execution.get(name) and device_type(plan.execution) != "cuda":
            warn(f"{flag_name(name)} has no effect without CUDA.", public=True)


def _idle_among_given(plan: Plan) -> dict[str, str]:
    reasons = idle_settings(plan.settings)
    if plan.earlier:
        reasons["augment.start_p"] = "in a resumed run, whose p is in its snapshot"
    if plan.settings.get("norm.group", 1) > 1 and all(phase.group == 1 for phase in plan.blank.every_phase()):
        reasons["norm.group"] = "in networks without batch norm"
    given = plan.request.settings(plan.blank.config_class)
    return {key: reasons[key] for key, value in given.items() if key in reasons and value != DERIVED}
