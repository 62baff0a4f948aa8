"""What a run may record and do. An ordinary run may do anything; every limit on a private one is listed here."""

from collections.abc import Callable
from dataclasses import dataclass

from dnnlib.errors import SteadyGANError
from dnnlib.settings import Settings, setting
from training.engine.config import RunConfig
from training.engine.progress import Health
from training.engine.snapshot import RunState, Snapshot, Ticks

EPSILON, DELTA, CLIP_NORM = "privacy.epsilon", "privacy.delta", "privacy.clip_norm"
SPENT = "Privacy/epsilon"  # the statistic

# These follow from the settings, the fakes and the noised weights. A phase's `records` add to no statistic.
_PUBLIC = {
    *("Progress/tick", "Progress/kimg", "Progress/augment", "Progress/d_updates", SPENT),
    *("Loss/G/loss", "Loss/G/reg", "Loss/pl_penalty", "Loss/D/loss", "Loss/scores/fake", "Loss/signs/fake"),
}
_LEAVE_OUT = "Leave it out of a private run."
_REFUSALS = {
    "--trace": f"--trace lists the pictures of each batch. {_LEAVE_OUT}",
    "--profile": f"--profile records times, which show each batch's size. {_LEAVE_OUT}",
    "--metrics": f"--metrics looks at the real pictures without noise. {_LEAVE_OUT}",
    "--patience": "--patience needs a metric that ranks snapshots. A private run has none, so give --patience=0.",
    "--subset": f"--subset chooses pictures by their place, so one more would change the others. {_LEAVE_OUT}",
    "recovery": f"training.recovery_kimg compares with the real pictures without noise. {_LEAVE_OUT}",
    "--time": "--time does not apply to a private run: its choices would reveal the pictures' sizes and number, "
    "and the privacy budget sets the length. Leave it out.",
    "other data": "a private run goes on only with the pictures that its budget was worked out for.",
    "arrays": "A private run takes no array or Dataset: it would record the name of their copy, which is a hash of "
    "the pictures. Make a data set with `steadygan dataset`, and give its path.",
    "benchmark": "A private run cannot be timed: its steps would go uncounted, and their times leak.",
    "sweep": "A sweep takes no --dp-epsilon: scores, and the choice of a winner, are not private.",
    "mspie": "MS-PIE has no private mode. Leave out --dp-epsilon, or use --cfg=stylegan2.",
    "results": "{} is a private run's folder, and holds only what its trainer wrote. Write elsewhere.",
    "scores": "This run is private, and {} reads real pictures without noise, which is outside its guarantee. "
    "To measure all the same, name them with --data; public or held-out ones are best.",
}
OUTSIDE_GUARANTEE = (
    "this run is private, and these results read --data without noise. They are outside its guarantee, and are not "
    "saved in its folder."
)
# In a recipe that has the key, a private run sets it to this value, for this reason.
_SWAPS = {
    "discriminator.mbstd_group": (1, "minibatch stddev lets one picture change the others' gradients"),
    "discriminator.norm": ("group", "batch norm in D's heads lets one picture alter the others' gradients"),
    "loss.r1_interval": (1, "R1 joins each real picture's own loss, before clipping"),
}
_ADA_KEYS = ("augment.target", "augment.start_p", "augment.interval", "augment.speed_kimg")


@dataclass(frozen=True)
class PrivacyConfig:
    epsilon: float | None = setting(None, low=0.01, high=1000, fixed=True)  # None: the run is not private
    delta: float | None = setting(None, low=1e-30, high=1, fixed=True)
    clip_norm: float = setting(1.0, low=1e-9)


@dataclass(frozen=True)
class PrivateRunConfig(RunConfig):
    """A recipe offers private training by extending this."""

    privacy: PrivacyConfig = PrivacyConfig()

    @property
    def is_private(self) -> bool:
        return self.privacy.epsilon is not None


@dataclass(frozen=True)
class Policy:
    is_private: bool = False

    @classmethod
    def of(cls, settings: Settings) -> "Policy":
        return cls(settings.get(EPSILON) is not None)

    def allows(self, name: str) -> bool:
        """`name` is a statistic's, which `Public/` in front declares public, or words for anything else.

        A private run's "times" are not public: they show how many records each step drew, as its memory does.
        """
        return not self.is_private or name in _PUBLIC or name.startswith("Public/")

    def refusal(self, action: str, subject: object = "") -> str | None:
        """Why this run may not do one of the things in `_REFUSALS`, or None if it may."""
        reason = _REFUSALS[action].format(subject)
        return reason if self.is_private else None

    def require(self, action: str, subject: object = "") -> None:
        if reason := self.refusal(action, subject):
            raise SteadyGANError(reason)

    def idle_settings(self) -> dict[str, str]:
        """Keys that have no effect, each with the end of a sentence that says why."""
        if self.is_private:
            return dict.fromkeys(_ADA_KEYS, "in a private run, which has no ADA")
        return {CLIP_NORM: "in a run that is not private; start one with --dp-epsilon"}

    def metadata(self, state: RunState, first_setup: Settings) -> RunState:
        """What a snapshot may hold of `state`. `first_setup` is from before the first step could shrink a round."""
        if not self.is_private:
            return state
        ticks = Ticks(state.ticks.next, state.ticks.images, state.ticks.grid_images)
        return RunState(state.record, state.progress, Health(), ticks, first_setup, state.reason, state.ledger)


def enforced(recipe: str, settings: Settings, records: int, note: Callable[[str], None]) -> Settings:
    """With delta settled, and whatever couples samples swapped. An ordinary run's settings stay as they are."""
    policy = Policy.of(settings)
    if not policy.is_private:
        if settings.get(DELTA) is not None:
            raise SteadyGANError("--dp-delta needs --dp-epsilon too.")
        return settings
    if recipe.partition("+")[0] == "mspie":
        policy.require("mspie")
    if settings.get("training.recovery_kimg"):
        policy.require("recovery")
    delta = settings[DELTA] or min(1e-5, 1 / (10 * records))
    if delta >= 1 / records:
        raise SteadyGANError(
            f"--dp-delta={delta:g} would allow publishing one of the {records} pictures. Keep it below 1/{records}."
        )
    swaps = {key: swap for key, swap in _SWAPS.items() if settings.get(key, swap[0]) != swap[0]}
    if settings.get("augment.mode") == "ada":
        swaps["augment.mode"] = "fixed", f"ADA steers p by D's view of the reals; p stays {settings['augment.p']:g}"
    for key, (value, reason) in swaps.items():
        note(f"For privacy, {key} is {value}, not {settings[key]}: {reason}.")
    return settings | {key: value for key, (value, _) in swaps.items()} | {DELTA: delta}


def without_guarantee(settings: Settings) -> Settings:
    """For a network that was made from others, by blending or tuning."""
    return {key: None if key in (EPSILON, DELTA) else value for key, value in settings.items()}


def guarantee_facts(snapshot: Snapshot) -> dict[str, str]:
    """For `inspect`. Empty for an ordinary network."""
    settings, ledger = snapshot.model.settings, snapshot.run and snapshot.run.ledger
    if not Policy.of(settings).is_private:
        return {}
    delta = f" at delta {settings[DELTA]:g}" if settings.get(DELTA) else ""
    spent = f"; {ledger.steps} noisy updates, noise multiplier {ledger.noise_multiplier:.4g}" if ledger else ""
    return {"Privacy": f"a budget of epsilon {settings[EPSILON]:g}{delta}{spent}"}


def guarantee_section(snapshot: Snapshot) -> list[str]:
    """Markdown blocks for a model card, in place of its scores. Empty for an ordinary network."""
    settings, run = snapshot.model.settings, snapshot.run
    if not Policy.of(settings).is_private:
        return []
    budget = f"epsilon {settings[EPSILON]:.10g}" + (f" and delta {settings[DELTA]:.10g}" if settings.get(DELTA) else "")
    caveats = ["A person who is in several pictures has less protection.", "SteadyGAN has had no outside audit."]
    if run is None or run.record.started_from:
        caveats.insert(0, "This holds only if any network that it started from never saw these pictures openly.")
    return [
        "## Privacy",
        f"It was trained with DP-SGD. The weights and the samples are differentially private at {budget}, "
        "with respect to adding or removing one picture with its label. "
        "The number of pictures, their size, the classes and the settings are treated as public.",
        " ".join(caveats),
        "There are no scores: they would read the real pictures outside this guarantee.",
    ]
