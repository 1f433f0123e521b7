"""Training the layout generator: given a photo's layout and caption, it paints that photo."""

from typing import cast

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor

from raygan.data.batches import Batch
from raygan.networks.generators.layout import CROP_SIZE, WHOLE_SIZE, LayoutGenerator, cropped
from raygan.networks.inputs import GeneratorInputs
from raygan.networks.layout_prior import LOWEST_NOISE
from raygan.networks.system import System
from raygan.objectives.base import OBJECTIVES
from raygan.objectives.gan import GanObjective
from raygan.objectives.gan_phases import Synthesis
from raygan.objectives.gan_values import GanInputs, Generated
from raygan.settings import BelowOne, ModelSettings, Settings

COLOUR_SIZE = 32
DINO_WHOLE_SIZE = 256  # DINOv2 reads 224 px, so with `loss.dino` the whole picture is drawn at this size too.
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

    def image_sizes(self, model: ModelSettings) -> list[int]:
        if not self.has_crop(model):
            return model.generator.sizes
        return [CROP_SIZE, WHOLE_SIZE] + [DINO_WHOLE_SIZE] * bool(self.settings.loss.weight("dino"))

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
        wholes = [F.avg_pool2d(images, self.image_size // size) for size in self.sizes[1:]]
        return [cropped(images, corners, share), *wholes], corners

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
        pictures = cast(LayoutGenerator, self.system.generator).paint(inputs, self.image_size, self.sizes[-1])
        if inputs.corners is None:
            return Generated(pictures[-1:], None)
        crop = (
            cropped(pictures[-1], inputs.corners, CROP_SIZE / pictures[-1].shape[-1])
            if self.image_size == self.sizes[-1]
            else pictures[-1]
        )
        return Generated([crop, *pictures[1 : len(self.sizes)]], None)
