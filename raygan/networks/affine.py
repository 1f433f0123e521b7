"""The affine combination module (ACM), through which a generator sees a photo."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from raygan.networks.blocks import SMALL_GAIN
from raygan.networks.upsampling import UpsamplingConv
from raygan.networks.winograd import Conv3x3
from raygan.settings import PartConfig


class AcmConfig(PartConfig):
    acm_width: PositiveInt = 128


class AffineCombination(nn.Module):
    """h·W(v) + b(v), for features h and the photo's upsampled features v: equation 8 of DM-ManiGAN.

    A learned vector stands in for v where there is no photo.
    """

    def __init__(self, channels: int, photo_channels: int, hidden: int) -> None:
        super().__init__()
        self.no_photo = nn.Parameter(torch.randn(photo_channels))
        self.shared = UpsamplingConv(photo_channels, hidden, bias=True)
        self.scale_and_shift = Conv3x3(hidden, 2 * channels)

    @torch.no_grad()
    def start_near_identity(self) -> None:
        """Let the features pass almost unchanged at first. A random modulation takes long to unlearn."""
        self.scale_and_shift.weight *= SMALL_GAIN

    def forward(self, features: Tensor, photo: Tensor | None, present: Tensor | None) -> Tensor:
        seen = self.no_photo[None, :, None, None]
        if photo is not None and present is not None:
            seen = torch.where(present[:, None, None, None], photo, seen)
        hidden = self.shared.on_resized(seen, features.shape[-1] // 2)
        scale, shift = self.scale_and_shift(hidden).chunk(2, dim=1)
        # W is 1 + scale, so that the features pass through before it has learned anything.
        return torch.addcmul(features + shift, features, scale)
