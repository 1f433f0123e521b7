"""The projected discriminator: small heads on a frozen network's features, after Sauer and others (2021)."""

import math
from typing import Annotated

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from raygan.losses.adversarial import Hinge
from raygan.networks.backbones import ResNetPyramid
from raygan.networks.discriminators.base import LayerConfig, Logits, Pairs
from raygan.networks.discriminators.patch import PatchHeads
from raygan.settings import Settings

# As a fraction of the mean variance, so that a channel that is nearly always zero is not blown up.
VARIANCE_FLOOR = 0.1


def standardised(reals: list[Tensor], fakes: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """Both pyramids, in units that give the real one's channels a mean of 0 and a variance near 1."""
    pairs = []
    for real, fake in zip(reals, fakes, strict=True):
        mean = real.mean((0, 2, 3), keepdim=True)
        variance = (real - mean).square().mean((0, 2, 3), keepdim=True)
        scale = (variance + VARIANCE_FLOOR * variance.mean() + 1e-8).rsqrt()
        pairs.append([(-mean * scale).addcmul(features, scale) for features in (real, fake)])
    return [real for real, _ in pairs], [fake for _, fake in pairs]


class ProjectedDiscriminator(PatchHeads):
    """One head for each map of the pyramid, which it reduces to 4×4 patches."""

    class Config(LayerConfig):
        pyramid_width: PositiveInt = 64
        pyramid_stages: Annotated[int, Field(ge=1, le=4)] = 4

    gan_loss = Hinge

    def __init__(self, settings: Settings, size: int, batch_size: int, stages: int | None = None) -> None:
        super().__init__(settings, size, batch_size)
        width, shapes = (
            self.config.pyramid_width,
            ResNetPyramid.shapes(size)[: stages or self.config.pyramid_stages],
        )
        self.add_heads([self._head(channels, side, width) for channels, side in shapes], width)

    def _head(self, channels: int, side: int, width: int) -> nn.Sequential:
        halvings = int(math.log2(side // ResNetPyramid.SMALLEST_MAP))
        if not halvings:
            return self.layer(channels, width, 3)
        return nn.Sequential(
            *(self.layer(inputs, width, 4, 2) for inputs in [channels, *[width] * (halvings - 1)])
        )

    def forward(self, pyramid: list[Tensor], pairs: Pairs) -> Logits:
        return self.logits(pyramid, pairs)
