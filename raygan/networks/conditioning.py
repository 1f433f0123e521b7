"""From a sentence to the condition that a generator starts from."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from raygan.networks.cues import Cues
from raygan.settings import ModelSettings


class Gaussian(NamedTuple):
    mean: Tensor
    log_variance: Tensor


class Conditioning(nn.Module):
    """A sample around the sentence (conditioning augmentation), or just a projection of it."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self._augmented = settings.generator.conditioning == "augmented"
        outputs = settings.generator.condition * (4 if self._augmented else 1)
        self.project = nn.Linear(settings.encoders.features, outputs)

    def forward(self, cues: Cues) -> tuple[Tensor, Gaussian | None]:
        """The condition, and the distribution that it was drawn from."""
        projected = self.project(cues.text.sentence)
        if not self._augmented:
            return F.leaky_relu(projected, 0.2), None
        mean, log_variance = F.glu(projected, dim=1).to(cues.noise.epsilon.dtype).chunk(2, dim=1)
        return mean + cues.noise.epsilon * (log_variance / 2).exp(), Gaussian(mean, log_variance)
