"""Training the layout prior, as a diffusion model."""

from typing import NamedTuple

import torch
from torch import Tensor

from raygan.data.batches import Batch
from raygan.networks.system import System, has_prior
from raygan.networks.text_encoder import Text
from raygan.objectives.base import OBJECTIVES, Objective, Terms
from raygan.settings import Settings

LOG_SIGMA_MEAN, LOG_SIGMA_DEVIATION = 0.8, 1


class DenoisingInputs(NamedTuple):
    layouts: Tensor
    noisy: Tensor
    sigma: Tensor
    text: Text


@OBJECTIVES.register("layout")
class Denoising(Objective[DenoisingInputs, Tensor]):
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
        sigma = (
            LOG_SIGMA_MEAN + LOG_SIGMA_DEVIATION * torch.randn(len(layouts), device=layouts.device)
        ).exp()
        noisy = layouts + sigma[:, None, None, None] * torch.randn_like(layouts)
        return DenoisingInputs(layouts, noisy, sigma, self.system.text_encoder(batch.tokens))

    def forward(self, inputs: DenoisingInputs) -> Tensor:
        return self._prior(inputs.noisy, inputs.sigma, inputs.text)

    def losses(self, inputs: DenoisingInputs, outputs: Tensor) -> Terms:
        errors = (outputs - inputs.layouts).square().sum((1, 2, 3))
        return {"denoising": (errors / self._prior.gaussian_error(inputs.sigma)).mean()}
