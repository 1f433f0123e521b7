"""The blocks of DF-GAN (Tao and others, 2022), which GALIP uses too."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raygan.networks.blocks import SMALL_GAIN
from raygan.networks.upsampling import UpsamplingConv
from raygan.networks.winograd import Conv3x3, conv3x3

LEAK = 0.2


class Affine(nn.Module):
    """Scales and shifts each channel, by amounts that two MLPs predict. It starts near the identity."""

    def __init__(self, channels: int, condition: int) -> None:
        super().__init__()
        self.scale, self.shift = _mlp(condition, channels, start=1), _mlp(condition, channels, start=0)

    def forward(self, features: Tensor, condition: Tensor) -> Tensor:
        scale, shift = (mlp(condition)[..., None, None] for mlp in (self.scale, self.shift))
        return (features * scale).add_(shift)


class DeepFusion(nn.Module):
    """The paper's DFBlock: two affine layers, each followed by a leaky ReLU."""

    def __init__(self, channels: int, condition: int) -> None:
        super().__init__()
        self.affines = nn.ModuleList(Affine(channels, condition) for _ in range(2))

    def forward(self, features: Tensor, condition: Tensor) -> Tensor:
        for affine in self.affines:
            features = F.leaky_relu_(affine(features, condition), LEAK)
        return features


class FusionUpBlock(nn.Module):
    """The paper's UPBlock: nearest upsampling to `size`, then a residual block with two deep fusions.

    The first fusion and the shortcut treat each pixel alone, so they run before the upsampling.
    """

    def __init__(self, inputs: int, outputs: int, condition: int, size: int) -> None:
        super().__init__()
        self.fusion1, self.conv1 = DeepFusion(inputs, condition), UpsamplingConv(inputs, outputs, bias=True)
        self.fusion2, self.conv2 = DeepFusion(outputs, condition), Conv3x3(outputs, outputs)
        self.shortcut = shortcut(inputs, outputs)
        self._size = size

    def forward(self, features: Tensor, condition: Tensor) -> Tensor:
        hidden = self.fusion1(features, condition)
        if self._size == 2 * features.shape[-1]:
            hidden = self.conv1(hidden)
        else:
            hidden = conv3x3(F.interpolate(hidden, self._size), self.conv1.weight, self.conv1.bias)
        residual = self.conv2(self.fusion2(hidden, condition))
        return residual + F.interpolate(self.shortcut(features), self._size)


class GatedResidualBlock(nn.Module):
    """The discriminator's block: a learned gate scales its two convs. It pools before the shortcut's conv."""

    def __init__(self, inputs: int, outputs: int, *, halving: bool = False) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            nn.Conv2d(inputs, outputs, 4, 2, 1, bias=False)
            if halving
            else Conv3x3(inputs, outputs, bias=False),
            nn.LeakyReLU(LEAK, inplace=True),
            Conv3x3(outputs, outputs, bias=False),
            nn.LeakyReLU(LEAK, inplace=True),
        )
        self.pool = nn.AvgPool2d(2) if halving else nn.Identity()
        self.shortcut = shortcut(inputs, outputs)
        self.gate = nn.Parameter(torch.full((1,), SMALL_GAIN))

    def forward(self, features: Tensor) -> Tensor:
        residual = self.residual(features)
        # A float32 gate would turn bfloat16 features into float32.
        return self.shortcut(self.pool(features)) + self.gate.to(residual.dtype) * residual


def shortcut(inputs: int, outputs: int) -> nn.Module:
    return nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)


def widths_from_image(width: int, size: int) -> list[int]:
    """The channels at each size from the image's down to 4×4. They double, up to 8 times `width`."""
    return [width * min(2**level, 8) for level in range(size.bit_length() - 2)]


def _mlp(inputs: int, outputs: int, start: float) -> nn.Sequential:
    first, last = nn.Linear(inputs, outputs), nn.Linear(outputs, outputs)
    with torch.no_grad():
        last.weight *= SMALL_GAIN
        last.bias.fill_(start)
    return nn.Sequential(first, nn.ReLU(inplace=True), last)
