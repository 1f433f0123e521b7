"""The layout prior: a small diffusion model that draws a layout for a caption."""

import math
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from raygan.data.layouts import SHAPE, facing_score
from raygan.networks.blocks import SMALL_GAIN
from raygan.networks.layout_finder import LayoutFinder
from raygan.networks.text_encoder import Text
from raygan.networks.winograd import Conv3x3
from raygan.precision import full_precision
from raygan.settings import ModelSettings, PartConfig

VALUES = math.prod(SHAPE)
HIGHEST_NOISE, LOWEST_NOISE = 20, 0.3  # Standard deviations.
DETAIL_DEVIATION = 0.25  # Of a layout's values, beyond its principal components.
_FREQUENCIES = 8


class PriorConfig(PartConfig):
    prior_width: PositiveInt = 48
    prior_steps: Annotated[int, Field(ge=2, le=100)] = 10


class LayoutStatistics(nn.Module):
    """What is fitted to the training photos before any step: the finder, and their layouts' moments."""

    facing: Tensor
    mean: Tensor
    components: Tensor  # [components, values]
    deviations: Tensor
    bounds: Tensor  # Each channel's least and greatest value.

    def __init__(self, components: int) -> None:
        super().__init__()
        self.finder = LayoutFinder()
        self.register_buffer("facing", torch.zeros(SHAPE))
        self.register_buffer("mean", torch.zeros(SHAPE))
        self.register_buffer("components", torch.randn(components, VALUES) / math.sqrt(VALUES))
        self.register_buffer("deviations", torch.ones(components))
        self.register_buffer("bounds", torch.tensor([-4.0, 4])[:, None, None, None].repeat(1, SHAPE[0], 1, 1))

    def fit(self, layouts: Tensor) -> None:
        """Layouts are turned to face one way, so that the networks need learn only one."""
        facing = _leading_axes((layouts - layouts.flip(3)).flatten(1), 1)[1].view(SHAPE)
        self.facing.copy_(-facing if facing_score(facing, self.facing) < 0 else facing)
        is_turned = facing_score(layouts, self.facing) < 0
        layouts = torch.where(is_turned[:, None, None, None], layouts.flip(3), layouts)
        self.mean.copy_(layouts.mean(0))
        self.bounds.copy_(torch.stack([layouts.amin((0, 2, 3)), layouts.amax((0, 2, 3))])[..., None, None])
        deviations, axes = _leading_axes((layouts - self.mean).flatten(1), len(self.components))
        # An axis has no sign of its own. In fine-tuning, the old one's is kept.
        self.components.copy_(torch.where((axes * self.components).sum(1, keepdim=True) < 0, -axes, axes))
        self.deviations.copy_(deviations)


def _leading_axes(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The rows' deviation along each axis, and the axes. An axis that few rows leave to rounding is zero."""
    padded = F.pad(rows, (0, 0, 0, max(2 * count + 8 - len(rows), 0)))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        _, values, axes = torch.svd_lowrank(padded, 2 * count + 8, niter=4)
    return values[:count] / math.sqrt(len(rows)), (axes * (values > 1e-4 * values[0])).T[:count]


class _ResidualBlock(nn.Module):
    def __init__(self, width: int, condition: int) -> None:
        super().__init__()
        self.first, self.last = (Conv3x3(width, width) for _ in range(2))
        self.film = nn.Linear(condition, 2 * width)

    def forward(self, features: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.film(condition)[..., None, None].chunk(2, dim=1)
        hidden = self.first(F.group_norm(features, 1))
        return features + self.last(F.silu(shift.addcmul(hidden, 1 + scale)))


class LayoutPrior(nn.Module):
    """An MLP denoises the principal components, and a U-Net the rest.

    Each predicts only its difference from the best denoiser for Gaussian data, so training starts from that.
    """

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        own, components, channels = PriorConfig.of(settings.generator), settings.generator.noise, SHAPE[0]
        width, wide, self._steps = own.prior_width, 8 * own.prior_width, own.prior_steps
        self.statistics = LayoutStatistics(components)
        self.embed = nn.Linear(components + 2 * settings.encoders.features + 2 * _FREQUENCIES, wide)
        self.mlp = nn.ModuleList(
            nn.Sequential(nn.Linear(wide, wide), nn.SiLU(), nn.Linear(wide, wide)) for _ in range(2)
        )
        self.to_components = nn.Linear(wide, components)
        self.first = nn.Conv2d(2 * channels, width, 3, padding=1)
        self.positions = nn.Parameter(torch.zeros(1, width, *SHAPE[1:]))
        self.halvings = nn.ModuleList(nn.Conv2d(level * width, (level + 1) * width, 2, 2) for level in (1, 2))
        self.doublings = nn.ModuleList(
            nn.ConvTranspose2d((level + 1) * width, level * width, 2, 2) for level in (2, 1)
        )
        self.down = nn.ModuleList(_ResidualBlock(level * width, wide) for level in (1, 2, 3))
        self.up = nn.ModuleList(_ResidualBlock(level * width, wide) for level in (2, 1))
        self.last = nn.Conv2d(width, channels, 3, padding=1)
        for name, weight in self.named_parameters():
            if {"last", "to_components"} & set(name.split(".")):
                weight.data *= SMALL_GAIN

    def forward(self, noisy: Tensor, sigma: Tensor, text: Text) -> Tensor:
        """The expected layout, given one with Gaussian noise of deviation `sigma`, [batch]."""
        own, sigma = self.statistics, sigma[:, None]
        deviations, total = own.deviations, (own.deviations.square() + sigma.square()).sqrt()
        seen = F.linear((noisy - own.mean).flatten(1), own.components)
        phases = sigma.log() * torch.arange(1, _FREQUENCIES + 1, device=sigma.device) / 2
        caption = [0.3 * text.sentence, text.mean_word()]
        hidden = self.embed(
            torch.cat([2 * seen * (deviations / total**3).sqrt(), *caption, phases.sin(), phases.cos()], 1)
        )
        for layer in self.mlp:
            hidden = hidden + layer(_normalised(hidden))
        hidden = _normalised(hidden)
        found = (seen * deviations / total + self.to_components(hidden) * sigma) * deviations / total
        coarse = own.mean + (found @ own.components).unflatten(1, SHAPE)

        sigma = sigma[..., None, None]
        total = (sigma.square() + DETAIL_DEVIATION**2).sqrt()
        rest = (noisy - coarse) / total
        detail = self._unet(torch.cat([1.5 * coarse, rest], dim=1), hidden)
        return coarse + (rest * DETAIL_DEVIATION + detail * sigma) * (DETAIL_DEVIATION / total)

    def _unet(self, inputs: Tensor, condition: Tensor) -> Tensor:
        features = self.first(inputs.contiguous(memory_format=torch.channels_last)) + self.positions
        seen = [self.down[0](features, condition)]
        for halving, block in zip(self.halvings, self.down[1:], strict=True):
            seen.append(block(halving(seen[-1]), condition))
        features = seen.pop()
        for doubling, block in zip(self.doublings, self.up, strict=True):
            features = block(seen.pop() + doubling(features), condition)
        return self.last(features)

    def gaussian_error(self, sigma: Tensor) -> Tensor:
        """The squared error that the Gaussian denoiser would have, by which losses are made comparable."""
        precision = sigma**-2
        coarse = (1 / (self.statistics.deviations**-2 + precision[:, None])).sum(1)
        return coarse + VALUES / (DETAIL_DEVIATION**-2 + precision)

    def sample(self, text: Text, z: Tensor, noise: Tensor) -> Tensor:
        """Deterministic DDIM. It starts from `z` along the principal components, and from `noise` beyond."""
        own = self.statistics
        with full_precision(z):
            along = z * (own.deviations.square() + HIGHEST_NOISE**2).sqrt()
            along = along - HIGHEST_NOISE * F.linear(noise, own.components)
            noisy = own.mean + (HIGHEST_NOISE * noise + along @ own.components).unflatten(1, SHAPE)
        ratio = (LOWEST_NOISE / HIGHEST_NOISE) ** (1 / (self._steps - 1))
        for step in range(self._steps):
            layouts = self(noisy, z.new_full(z.shape[:1], HIGHEST_NOISE * ratio**step), text).clamp(
                *own.bounds
            )
            noisy = layouts.lerp(noisy, ratio)
        return layouts


def _normalised(vectors: Tensor) -> Tensor:
    return F.rms_norm(vectors, vectors.shape[1:], eps=1e-6)
