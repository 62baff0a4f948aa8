"""Large pictures from a few hundred photographs: an anchored generator, a frozen critic, and a learned enlarger.

The backbone is most of a step's cost. So one phase trains G and its critics together, from one pass through it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dnnlib.devices import Placement
from dnnlib.errors import SteadyGANError
from dnnlib.optimizer import Combined
from dnnlib.randomness import Drawn, Draws, Inputs, Noise, prefixed, under
from dnnlib.settings import Settings, setting
from training.augment.feature_noise import FeatureNoise, add_noise
from training.augment.zoom import draw_zoom, zoom
from training.data.shape import DataShape
from training.data.training_set import TrainingSet
from training.engine.model import SavedModel
from training.engine.phase import REALS, Outcome, Phase
from training.engine.progress import Progress
from training.networks.anchor import FeatureCriticConfig, FeatureHeads, Features, emptiness, feature_distance
from training.networks.codes import fit_codes
from training.networks.layers import shrunk
from training.networks.levels import doublings_to
from training.networks.prints import PrintsGenerator, PrintsGeneratorConfig, small_shape
from training.recipes.base import NORM_GROUP_SETTING, AdamConfig, AveragedConfig, NormConfig, with_input
from training.recipes.enlarging import Enlarging, EnlargingConfig
from training.recipes.losses import LOSSES, per_sample
from training.recipes.quick import MuonRecipe, WarmScheduleConfig

CODE_NOISE = 0.15, 0.3  # its share in the first and in the last value of a code
PIXEL_WEIGHT, EMPTINESS_WEIGHT = 2.0, 10.0  # in the anchor, beside the feature maps
SHIFT, LEAST_ZOOM = 0.125, 0.15  # at most, as shares of each side
# The critic's pixels for one of G's, in the whole picture and in the smallest crop. A critic that sees G's pixels only
# at about their own size lets G get away with a painted look. Crops magnify them cheaply.
WHOLE_SCALE, CROP_SCALE = 1.25, 2.5
SMALLEST_DRAWN_SIDE = 96  # before enlarging


@dataclass(frozen=True)
class AnchorConfig:
    weight: float = setting(10.0, low=0)
    floor: float = setting(0.3, low=0, high=1)  # the share of that weight that is left when the rates reach 0


@dataclass(frozen=True)
class PrintsConfig(AveragedConfig):
    generator: PrintsGeneratorConfig = PrintsGeneratorConfig()
    critic: FeatureCriticConfig = FeatureCriticConfig()
    anchor: AnchorConfig = AnchorConfig()
    enlarger: EnlargingConfig = EnlargingConfig()
    adam: AdamConfig = AdamConfig()
    norm: NormConfig = NormConfig()
    schedule: WarmScheduleConfig = WarmScheduleConfig()


class Prints(MuonRecipe):
    """A sample is one real and two fakes: one from the real's own code, which is anchored to it, and a free one."""

    config_class = PrintsConfig
    G: PrintsGenerator

    def __init__(self, config: PrintsConfig, shape: DataShape, placement: Placement) -> None:
        if shape.channels not in (1, 3):
            raise SteadyGANError(f"The critic of prints sees grey or RGB pictures, and these are {shape}. Use quick.")
        batch, G = config.training.batch, config.generator
        group = min(config.norm.group, batch)
        if batch % group:
            raise SteadyGANError(f"--batch={batch} must be a multiple of {NORM_GROUP_SETTING}={group}.")
        super().__init__(config, shape, placement)
        self.follows_length = config.schedule.follows_length(config.training.kimg)
        self.small = small_shape(G, shape)
        self.code_noise = np.linspace(*CODE_NOISE, G.code_dim)
        self.features = self.add_blank(
            "features", lambda: Features(config.critic, self.small, G.code_dim, placement.activation_dtype)
        )
        self.zoom = max(1 - min(self.features.size) / min(self.small.size) / CROP_SCALE, LEAST_ZOOM)
        self.D = self.add_blank(
            "D", lambda: FeatureHeads(self.features.channels, config.critic.width, G.code_dim + shape.label_dim, group)
        )
        self.noise = FeatureNoise(config.critic.noise, self.features.shapes)
        if config.critic.noise:
            self.modules["feature_noise"] = self.noise
        drawing = {name: weight for name, weight in self.G.named_parameters() if ".enlarger." not in name}
        of_G = self.muon_and_adam("G", drawing, G.lr)
        of_D = self.muon_and_adam("D", dict(self.D.named_parameters()), config.critic.lr)
        both = Combined({"G": of_G, "D": of_D})
        main = Phase("Main", both, batch, self.draw, self.loss, (REALS,), group, NORM_GROUP_SETTING)
        self.fixed_phases = [replace(main, counts_images=True, after=self.update)]
        if enlarger := self.G.synthesis.enlarger:
            optimizer = self.muon_and_adam("enlarger", dict(enlarger.named_parameters()), config.enlarger.lr)
            enlarging = Enlarging(enlarger, config.enlarger, shape, placement.activation_dtype)
            self.fixed_phases.append(enlarging.phase(optimizer, batch))

    @classmethod
    def make_generator(cls, config: PrintsConfig, shape: DataShape, low_dtype: torch.dtype | None) -> nn.Module:
        doublings_to(shape)
        return PrintsGenerator(config.generator, shape, low_dtype)

    @classmethod
    def derive(cls, config: PrintsConfig, shape: DataShape) -> Settings:
        factor = _usual_factor(shape)
        seen = max(round(WHOLE_SCALE * min(shape.size) / factor), FeatureCriticConfig.input_size)
        return {"ema.half_life_kimg": config.training.kimg / 25, "generator.enlarge": factor, "critic.input_size": seen}

    @classmethod
    def transfer_settings(cls, source: SavedModel) -> Settings:
        """A usual factor follows the size, so that a small run grows by an enlarger, and keeps what G has learned."""
        settings = super().transfer_settings(source) | {"critic.fade_steps": 0}
        if settings["generator.enlarge"] == _usual_factor(source.shape):
            del settings["generator.enlarge"]
        return settings

    def init_from_data(self, data: TrainingSet) -> None:
        fit_codes(self.features, self.G.mapping.prior, data, self.config.generator.enlarge, self.code_noise)
        self.G_ema.mapping.prior.load_state_dict(self.G.mapping.prior.state_dict())

    def phases(self, progress: Progress) -> Sequence[Phase]:
        schedule, training, anchor = self.config.schedule, self.config.training, self.config.anchor
        main, *others = (replace(phase, lr_scale=self.lr_scale(progress)) for phase in self.fixed_phases)
        share = anchor.floor + (1 - anchor.floor) * schedule.lr_scale(progress.images, training.kimg)
        # Pixels must place the shapes first. On plain backgrounds, features would ask G to wipe out any rough shape.
        fade = min((progress.step + 1) / max(self.config.critic.fade_steps, 1), 1.0) ** 3
        main = with_input(main, "critic/fade", fade)
        return [with_input(main, "anchor/weight", anchor.weight * share), *others]

    def update(self, observed: Inputs) -> None:
        self.G.update(observed)
        if self.config.critic.noise:
            self.noise.observe(observed["signs"])

    def steering(self) -> float:
        return self.noise.probability

    def progress_stats(self, progress: Progress) -> dict[str, float]:
        return super().progress_stats(progress) | {"Progress/feature_noise": self.steering() * self.noise.strongest}

    def transfer_tensors(self, source: SavedModel) -> dict[str, Tensor | None]:
        live, values = self.modules.state_dict(), super().transfer_tensors(source)
        cells = self.G.synthesis.blocks[0].const[0].numel()
        for name in (name for name in live if ".layout." in name and values[name] is None):
            found = source.tensors.get(name)
            if found is not None and len(found) < len(live[name]) and len(found) % cells == 0:  # G has got wider
                values[name] = wider = live[name].clone()
                wider.unflatten(0, (cells, -1))[:, : len(found) // cells] = found.unflatten(0, (cells, -1))
        return values

    def draw(self, draws: Draws) -> Drawn:
        return {
            "z": draws.normal("z", 2, self.G.z_dim),
            "layer_noise": Noise((2, self.G.noise_size)),
            "code/kept": np.tile(np.sqrt(1 - self.code_noise**2), (draws.count, 1)),
            "code/noise": draws.normal("code", len(self.code_noise)) * self.code_noise,
            **prefixed("view", draw_zoom(draws.within("view"), SHIFT, self.zoom, self.small, self.features.size)),
            **prefixed("noise", self.noise.draw_noise(draws.within("noise")) if self.config.critic.noise else {}),
        }

    def loss(self, inputs: Inputs) -> Outcome:
        """Tensors of fakes are [2N, …]: the anchored ones, then the free ones."""
        G, labels, view = self.G, inputs["real_labels"], under("view", inputs)
        with torch.no_grad():
            reals = shrunk(inputs["real"], self.config.generator.enlarge)
            real_maps = self.features(zoom(reals, view))
            own = self.features.codes(reals) * inputs["code/kept"] + inputs["code/noise"]
            codes = torch.cat([own, G.mapping.prior(inputs["z"][:, 1], labels)])
        labels, count = labels.repeat(2, 1), reals.shape[0]
        w = G.mapping.of_codes(codes, _stacked(inputs["z"]), labels)
        drawn = G.synthesis.small(w[:, None].expand(-1, G.num_ws, -1), _stacked(inputs["layer_noise"]))
        fakes = drawn.clamp(-1, 1)
        fake_maps = self.features(zoom(fakes, {axis: places.repeat(2, 1) for axis, places in view.items()}))

        # Anchored fakes are judged too. Otherwise G learns two manners: blurred near the reals' codes, harsh between.
        hinge, conditions, noise = LOSSES["hinge"], torch.cat([codes, labels], 1), under("noise", inputs)
        seen = add_noise([torch.cat(pair) for pair in zip(real_maps, fake_maps, strict=True)], noise)  # [3N, …]
        logits = self.D([x.detach() for x in seen], torch.cat([conditions[:count], conditions]))
        real_logits, fake_logits = [x[:count] for x in logits], [x[count:] for x in logits]
        D_loss = _mean(map(hinge.real, real_logits)) + _paired(_mean(map(hinge.fake, fake_logits)))
        # The hinge's own loss for G has no floor, and would reward ever harsher pictures.
        judged = _without_learning(self.D, [x[count:] for x in seen], conditions)
        G_loss = _paired(_mean(map(LOSSES["vanilla"].generator, judged)))
        fade = inputs["critic/fade"]
        anchor = fade * feature_distance([x[:count] for x in fake_maps], real_maps)
        anchor = anchor + PIXEL_WEIGHT * per_sample((fakes[:count] - reals).abs())
        anchor = anchor + EMPTINESS_WEIGHT * emptiness(fakes[:count], reals)
        overshoot = _paired(per_sample((drawn - fakes).square()))  # a clamped pixel has no other gradient

        loss = D_loss + fade * self.config.critic.weight * G_loss + inputs["anchor/weight"] * anchor + overshoot
        figures = {"G/loss": G_loss, "D/loss": D_loss, "G/anchor": anchor}
        for side, each in (("fake", [x[count:] for x in fake_logits]), ("real", real_logits)):
            figures |= {f"scores/{side}": _mean(each), f"signs/{side}": _mean(x.detach().sign() for x in each)}
        return Outcome(loss, prefixed("Loss", figures), {"w": w[count:], "signs": figures["signs/real"]})


def _usual_factor(shape: DataShape) -> int:
    """Never 4, which gives a painted look."""
    return 2 if min(shape.size) >= 2 * SMALLEST_DRAWN_SIDE else 1


def _stacked(pairs: Tensor) -> Tensor:
    """[N, 2, …] to [2N, …]."""
    return pairs.transpose(0, 1).flatten(0, 1)


def _paired(values: Tensor) -> Tensor:
    """[2N] to the mean of each sample's two."""
    return values.view(2, -1).mean(0)


def _mean(maps: Iterable[Tensor]) -> Tensor:
    """Each sample's mean, in which all maps weigh the same."""
    return torch.stack([per_sample(x) for x in maps]).mean(0)


def _without_learning(network: nn.Module, *arguments: Any) -> Any:
    """Gradients pass through the network to its inputs, and do not reach its weights."""
    weights = {name: weight.detach() for name, weight in network.named_parameters()}
    return torch.func.functional_call(network, weights, arguments)
