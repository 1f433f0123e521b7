"""Training the layout generator: given a photo's layout and caption, it paints that photo."""

from typing import cast

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor

from raygan.data.batches import Batch
from raygan.losses import distances
from raygan.networks.generators.layout import CROP_SIZE, WHOLE_SIZE, LayoutGenerator, cropped
from raygan.networks.inputs import GeneratorInputs
from raygan.networks.layout_prior import LOWEST_NOISE
from raygan.networks.system import System
from raygan.objectives.base import OBJECTIVES
from raygan.objectives.gan import GanObjective
from raygan.objectives.gan_phases import Synthesis
from raygan.objectives.gan_values import GanInputs, Generated
from raygan.objectives.terms import LOSSES, LossInputs, LossTerm
from raygan.settings import BelowOne, ModelSettings, Settings

COLOUR_SIZE = 32
_CROP_GRID = WHOLE_SIZE // 2  # A crop starts on a pixel of the generator's last whole feature map.


@OBJECTIVES.register("painting")
class Painting(Synthesis):
    """A step costs about the same at any size: it draws the whole at 128 px, and a crop at full size."""

    class Config(GanObjective.Config):
        layout_noise: NonNegativeFloat = 1
        swapped_captions: BelowOne = 0

    def __init__(self, system: System, settings: Settings, phase: str) -> None:
        super().__init__(system, settings, phase)
        self.image_size = settings.model.generator.first_size

    @classmethod
    def image_sizes(cls, model: ModelSettings) -> list[int]:
        return [CROP_SIZE, WHOLE_SIZE] if cls.has_crop(model) else model.generator.sizes

    @classmethod
    def has_crop(cls, model: ModelSettings) -> bool:
        return model.generator.first_size > WHOLE_SIZE

    def real_images(self, images: Tensor) -> tuple[list[Tensor], Tensor | None]:
        if self.image_size <= WHOLE_SIZE:
            return [images], None
        share = CROP_SIZE / self.image_size
        # Clamped from a wider range, or the edges would seldom be seen.
        corners = (torch.rand(len(images), 2, device=images.device) - share / 2).clamp(0, 1 - share)
        corners = (corners * _CROP_GRID).round() / _CROP_GRID
        return [cropped(images, corners, share), F.avg_pool2d(images, self.image_size // WHOLE_SIZE)], corners

    def prepare(self, batch: Batch) -> GanInputs:
        """Each layout is noised and denoised by the prior, and so has the flaws of those that it draws."""
        inputs, prior, most = super().prepare(batch), self.system.prior, self.config.layout_noise
        layouts = inputs.layouts
        assert layouts is not None
        assert prior is not None
        if not most:
            return inputs
        sigma = most * (0.3 + 0.7 * torch.rand(len(layouts), device=layouts.device))
        noisy = layouts + sigma[:, None, None, None] * torch.randn_like(layouts)
        lowest = sigma.clamp(max=LOWEST_NOISE)
        noisy = prior(noisy, sigma, inputs.views[0]).lerp(noisy, (lowest / sigma)[:, None, None, None])
        return inputs._replace(layouts=prior(noisy, lowest, inputs.views[0]))

    def generate(self, inputs: GeneratorInputs) -> Generated:
        pictures = cast(LayoutGenerator, self.system.generator).paint(inputs, self.image_size)
        return Generated(pictures[-1:] if inputs.corners is None else [pictures[-1], pictures[1]], None)


class PaintingTerm(LossTerm):
    """It compares each picture with the photo whose layout it has."""

    @classmethod
    def applies(cls, objective: type[GanObjective], settings: Settings) -> bool:
        return issubclass(objective, Painting)


@LOSSES.register("colour")
class Colour(PaintingTerm):
    def forward(self, inputs: LossInputs) -> Tensor:
        fakes, reals = (F.adaptive_avg_pool2d(each, COLOUR_SIZE) for each in (inputs.fakes, inputs.reals))
        return distances.absolute_distance(fakes, reals, inputs.batch.sample_weights)


@LOSSES.register("feature_matching")
class FeatureMatching(PaintingTerm):
    """A perceptual loss on the features that the projected discriminator has computed anyway."""

    first_view_only = True

    @classmethod
    def applies(cls, objective: type[GanObjective], settings: Settings) -> bool:
        return super().applies(objective, settings) and bool(settings.loss.weight("pyramid"))

    def forward(self, inputs: LossInputs) -> Tensor:
        weights = inputs.batch.sample_weights
        errors = [
            distances.squared_distance(fakes[: len(reals)], reals, weights)
            for reals, fakes in zip(*inputs.for_discriminators[-1], strict=True)
        ]
        return torch.stack(errors).mean()
