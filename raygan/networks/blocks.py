"""The generators' building blocks."""

import itertools
import math
from typing import Literal, NamedTuple, Self

import torch
import torch.nn.functional as F
from pydantic import PositiveInt, field_validator
from torch import Tensor, nn

from raygan.networks.attention import as_map, as_pixels
from raygan.networks.gated_norm import gated_norm, suits_gated_norm
from raygan.networks.upsampling import UPSAMPLERS
from raygan.networks.winograd import Conv3x3, conv3x3
from raygan.settings import GeneratorSettings, PartConfig

# Scales a branch's first weights so that it adds little, while every weight still gets a gradient.
SMALL_GAIN = 0.03


def initialise_orthogonally(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            nn.init.orthogonal_(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)


def glu(features: Tensor) -> Tensor:
    """A gated linear unit over the channels of a channels-last map.

    Applied to dimension 1, `F.glu` gives its gradient in the other layout, which slows all before it.
    """
    return F.glu(features.movedim(1, -1)).movedim(-1, 1)


class BlockConfig(PartConfig):
    width: PositiveInt
    upsampling: str = "nearest"
    activation: Literal["glu", "relu"] = "glu"
    norm: Literal["batch", "instance"] = "batch"
    channel_attention: bool = False

    @field_validator("upsampling")
    @classmethod
    def _is_registered(cls, name: str) -> str:
        UPSAMPLERS[name]
        return name


class BlockOptions(NamedTuple):
    """The choices that all of a generator's blocks share."""

    gated: bool = True
    instance_norm: bool = False
    upsampling: str = "nearest"
    channel_attention: bool = False

    @classmethod
    def of(cls, settings: GeneratorSettings) -> Self:
        own = BlockConfig.of(settings)
        return cls(own.activation == "glu", own.norm == "instance", own.upsampling, own.channel_attention)

    def widened(self, channels: int) -> int:
        """The input channels that the activation needs for this many outputs. A GLU halves them."""
        return 2 * channels if self.gated else channels

    def norm(self, channels: int) -> nn.Module:
        # Group norm has a channels-last kernel, which instance norm lacks.
        return nn.GroupNorm(channels, channels) if self.instance_norm else nn.BatchNorm2d(channels)

    def activate(self, features: Tensor) -> Tensor:
        return glu(features) if self.gated else features.relu()


class Layer(nn.Module):
    """A conv or any other linear map, then a norm, then the activation."""

    def __init__(self, conv: nn.Module, norm: nn.Module, options: BlockOptions) -> None:
        super().__init__()
        self.conv, self.norm, self._options = conv, norm, options

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.finish(self.conv(*inputs))

    def finish(self, features: Tensor) -> Tensor:
        if self._options.gated and suits_gated_norm(features, self.norm):
            return gated_norm(features, self.norm)
        return self._options.activate(self.norm(features))


def conv_block(inputs: int, outputs: int, options: BlockOptions, *, halving: bool = False) -> Layer:
    wide = options.widened(outputs)
    conv = nn.Conv2d(inputs, wide, 4, 2, 1, bias=False) if halving else Conv3x3(inputs, wide, bias=False)
    return Layer(conv, options.norm(wide), options)


def up_block(inputs: int, outputs: int, options: BlockOptions) -> Layer:
    wide = options.widened(outputs)
    return Layer(UPSAMPLERS[options.upsampling](inputs, wide), options.norm(wide), options)


def up_blocks(inputs: int, outputs: int, scale: int, options: BlockOptions) -> nn.Sequential:
    """Each halves the channels, but the last gives `outputs`."""
    channels = [*(max(inputs >> block, 1) for block in range(int(math.log2(scale)))), outputs]
    return nn.Sequential(*(up_block(*pair, options) for pair in itertools.pairwise(channels)))


def linear_block(inputs: int, outputs: int, options: BlockOptions) -> Layer:
    wide = options.widened(outputs)
    return Layer(nn.Linear(inputs, wide, bias=False), nn.BatchNorm1d(wide), options)


class ResidualConfig(PartConfig):
    residual_blocks: PositiveInt = 2


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, options: BlockOptions) -> None:
        super().__init__()
        self.first = conv_block(channels, channels, options)
        self.conv = Conv3x3(channels, channels, bias=False)
        self.norm = options.norm(channels)
        self._options = options

    def forward(self, features: Tensor) -> Tensor:
        return self._add(features, self.first(features))

    def _add(self, features: Tensor, hidden: Tensor) -> Tensor:
        summed = self.norm(self.conv(hidden)).add_(features)
        return summed if self._options.gated else summed.relu_()


class SelfJoiningResidualBlock(ResidualBlock):
    """A residual block on features joined to themselves: the kernel's halves are summed instead."""

    def forward(self, features: Tensor) -> Tensor:
        conv = self.first.conv
        assert isinstance(conv, nn.Conv2d)
        first_half, second_half = conv.weight.chunk(2, dim=1)
        widened = conv3x3(features, first_half + second_half, conv.bias)
        return self._add(torch.cat([features, features], dim=1), self.first.finish(widened))


class SelfAttention(nn.Module):
    """Each pixel attends over all pixels, and the result is added to it with a learned scale."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query, self.key = (nn.Linear(channels, max(channels // 8, 1), bias=False) for _ in range(2))
        self.value = nn.Linear(channels, channels)
        self.share = nn.Parameter(torch.full((1,), SMALL_GAIN))

    def forward(self, features: Tensor) -> Tensor:
        pixels = as_pixels(features)[:, None]
        found = F.scaled_dot_product_attention(
            self.query(pixels), self.key(pixels), self.value(pixels), scale=1
        )
        return features + self.share * as_map(found[:, 0], features)


class ChannelAttention(nn.Module):
    """Scales each channel by a gate on the means of its five neighbours (ECA; equations 4 to 6 of ECAGAN)."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv1d(1, 1, 5, padding=2, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        return features * self.conv(features.mean((2, 3))[:, None])[:, 0, :, None, None].sigmoid()


class ToImage(nn.Module):
    def __init__(self, channels: int, options: BlockOptions, *, doubling: bool = False) -> None:
        super().__init__()
        self.attention = ChannelAttention() if options.channel_attention else nn.Identity()
        self.conv = (
            UPSAMPLERS[options.upsampling](channels, 3)
            if doubling
            else nn.Conv2d(channels, 3, 3, padding=1, bias=False)
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.conv(self.attention(features)).tanh()
