"""The generators' building blocks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Scales a branch's first weights so that it adds little, while every weight still gets a gradient.
QUIET = 0.03


def initialise_orthogonally(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            nn.init.orthogonal_(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)


def glu(features: Tensor) -> Tensor:
    """A gated linear unit over the channels of a channels-last map.

    Applied to dimension 1, `F.glu` gives its gradient in the other layout, which slows all before it.
    """
    return F.glu(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class UpsamplingConv(nn.Conv2d):
    """Nearest ×2 upsampling and then a 3×3 conv, in 2.25 times less arithmetic.

    Neighbouring taps of the kernel see the same source pixel, so the pair is a stride-2 transposed
    conv whose 4×4 kernel holds their sums.
    """

    # On smaller inputs, which are also the widest, summing the kernel costs more than it saves.
    SMALLEST_FUSED = 16

    def __init__(self, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=bias)

    def forward(self, features: Tensor) -> Tensor:
        if features.shape[-1] < self.SMALLEST_FUSED:
            return super().forward(F.interpolate(features, scale_factor=2))
        padded = F.pad(self.weight, (1, 1, 1, 1))
        rows = padded[:, :, :-1] + padded[:, :, 1:]
        kernel = (rows[..., :-1] + rows[..., 1:]).flip(2, 3).transpose(0, 1)
        return F.conv_transpose2d(features, kernel, self.bias, stride=2, padding=1)


class UpBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = UpsamplingConv(inputs, 2 * outputs)
        self.norm = nn.BatchNorm2d(2 * outputs)

    def forward(self, features: Tensor) -> Tensor:
        return glu(self.norm(self.conv(features)))


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, 2 * channels, 3, padding=1, bias=False)
        self.norm1 = nn.BatchNorm2d(2 * channels)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.norm2 = nn.BatchNorm2d(channels)

    def forward(self, features: Tensor) -> Tensor:
        return features + self._residual(self.conv1(features))

    def _residual(self, widened: Tensor) -> Tensor:
        return self.norm2(self.conv2(glu(self.norm1(widened))))


class SelfJoiningResidualBlock(ResidualBlock):
    """A residual block on features joined to themselves: the kernel's halves are summed instead."""

    def forward(self, features: Tensor) -> Tensor:
        first_half, second_half = self.conv1.weight.chunk(2, dim=1)
        widened = F.conv2d(features, first_half + second_half, padding=1)
        return torch.cat([features, features], dim=1) + self._residual(widened)


class ToImage(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, 3, 3, padding=1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        return self.conv(features).tanh()
