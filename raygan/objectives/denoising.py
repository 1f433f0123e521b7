"""Training the layout prior, as a diffusion model."""

from typing import NamedTuple

import torch
from torch import Tensor

from raygan.data.batches import Batch
from raygan.networks.layout_prior import WARPS
from raygan.networks.system import System, has_prior
from raygan.networks.text_encoder import Text
from raygan.objectives.augmentation import translated
from raygan.objectives.base import OBJECTIVES, Objective, Terms
from raygan.settings import BelowOne, Schedule, Settings

LOG_SIGMA_MEAN, LOG_SIGMA_DEVIATION = 0.8, 1


class DenoisingInputs(NamedTuple):
    layouts: Tensor
    noisy: Tensor
    sigma: Tensor
    text: Text
    warps: Tensor | None


@OBJECTIVES.register("layout")
class Denoising(Objective[DenoisingInputs, Tensor]):
    class Config(Schedule):
        caption_dropout: BelowOne = 0

    trains = ("prior",)
    image_size = 16  # Only the layouts and captions are used.

    def __init__(self, system: System, settings: Settings, phase: str) -> None:
        super().__init__(system, settings, phase)
        assert system.prior is not None
        self._prior = system.prior

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return has_prior(settings.model)

    def prepare(self, batch: Batch) -> DenoisingInputs:
        layouts = batch.layouts
        assert layouts is not None
        # The prior is told of the augmentation, as in EDM, so that its samples have none.
        uniforms = torch.rand(len(layouts), WARPS + 1, device=layouts.device)
        warps = None
        if most := self._prior.warp:
            warps = 2 * uniforms[:, :WARPS] - 1
            layouts = translated(layouts, most / 2 * warps[:, :2], (1 + most) ** warps[:, 2:])
        text = self.system.text_encoder(batch.tokens).hidden(uniforms[:, WARPS] < self.config.caption_dropout)
        sigma = (
            LOG_SIGMA_MEAN + LOG_SIGMA_DEVIATION * torch.randn(len(layouts), device=layouts.device)
        ).exp()
        noisy = layouts + sigma[:, None, None, None] * torch.randn_like(layouts)
        return DenoisingInputs(layouts, noisy, sigma, text, warps)

    def forward(self, inputs: DenoisingInputs) -> Tensor:
        return self._prior(inputs.noisy, inputs.sigma, inputs.text, inputs.warps)

    def losses(self, inputs: DenoisingInputs, outputs: Tensor) -> Terms:
        errors = (outputs - inputs.layouts).square().sum((1, 2, 3))
        return {"denoising": (errors / self._prior.gaussian_error(inputs.sigma)).mean()}
