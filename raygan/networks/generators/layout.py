"""swift's generator: it paints a layout in the caption's colours."""

import math
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from raygan.data.layouts import SHAPE
from raygan.errors import RayganError
from raygan.networks.attention import as_map, as_pixels, attention
from raygan.networks.blocks import SMALL_GAIN
from raygan.networks.generators.base import GENERATORS, Generator, Stages
from raygan.networks.inputs import GeneratorInputs, Noise
from raygan.networks.layout_prior import VALUES, PriorConfig
from raygan.networks.text_encoder import WORD_CONTEXT, Text
from raygan.networks.upsampling import UpsamplingConv
from raygan.networks.winograd import Conv3x3
from raygan.parts import Declaration
from raygan.settings import ModelSettings, Settings

WHOLE_SIZE = 128  # Training draws whole pictures up to this size, and only a crop of a larger one.
CROP_SIZE = 64
MAX_NOISE = 512
_STYLE, _HEADS, _LEAST_WIDTH = 32, 2, 16
_NOISY_SIZES = (16, 32, 64)


class NoiseParts(NamedTuple):
    is_mirrored: Tensor
    style: Tensor
    layout: Tensor  # For the prior.
    maps: dict[int, Tensor]  # By size: one value for each pixel.


_NOISE_LENGTHS = (1, _STYLE, VALUES, *(size**2 for size in _NOISY_SIZES))


def noise_parts(noise: Noise) -> NoiseParts:
    sign, style, layout, *maps = noise.epsilon.split(_NOISE_LENGTHS, dim=1)
    squares = {size: own.view(-1, 1, size, size) for size, own in zip(_NOISY_SIZES, maps, strict=True)}
    return NoiseParts(sign[..., None, None] < 0, style, layout, squares)


def mirrored(maps: Tensor, noise: Noise) -> Tensor:
    """Layouts all face one way, so half of the pictures are mirrored."""
    return torch.where(noise_parts(noise).is_mirrored, maps.flip(3), maps)


def cropped(maps: Tensor, corners: Tensor, share: float) -> Tensor:
    """A square of each map. Its side and its [batch, 2] top left corner are fractions of the map's side."""
    side = maps.shape[-1]
    steps = torch.arange(int(side * share), device=maps.device)
    rows, columns = ((corners * side).long()[..., None] + steps).unbind(1)
    places = (rows[:, :, None] * side + columns[:, None]).flatten(1)
    pixels = as_pixels(maps).gather(1, places[..., None].expand(-1, -1, maps.shape[1]))
    return pixels.unflatten(1, (len(steps), -1)).permute(0, 3, 1, 2)


class _Layer(nn.Module):
    """A conv, a layer norm of each pixel, and a ReLU.

    Batch norm damps a rare colour's large features only in training, and they then blow up in use.
    """

    def __init__(self, conv: nn.Module, channels: int) -> None:
        super().__init__()
        self.conv, self.norm = conv, nn.LayerNorm(channels)

    def forward(self, features: Tensor) -> Tensor:
        pixels = F.layer_norm(self.conv(features).movedim(1, -1), self.norm.normalized_shape)
        # On a CPU, torch's own scale and shift sum their gradients in bfloat16, and lose most of them.
        shift, scale = self.norm.bias.to(pixels.dtype), self.norm.weight.to(pixels.dtype)
        return shift.addcmul(pixels, scale).movedim(-1, 1).relu()


def _conv(inputs: int, outputs: int) -> _Layer:
    return _Layer(Conv3x3(inputs, outputs, bias=False), outputs)


class _CrossAttention(nn.Module):
    def __init__(self, channels: int, word_features: int) -> None:
        super().__init__()
        self.keys = nn.Linear(word_features, _HEADS * channels, bias=False)  # The softmax would cancel one.
        self.values = nn.Linear(word_features, _HEADS * channels)

    def weights(self, features: Tensor, text: Text) -> Tensor:
        """[batch, heads and words, pixels]"""
        keys = self.keys(text.words) / math.sqrt(features.shape[1])
        return torch.cat([attention(as_pixels(features), own, text) for own in keys.chunk(_HEADS, 2)], dim=1)

    def forward(self, features: Tensor, text: Text) -> Tensor:
        values = torch.cat(self.values(text.words).chunk(_HEADS, 2), dim=1)
        return as_map(as_pixels(features).baddbmm(self.weights(features, text).mT, values), features)


class _Level(nn.Module):
    """Doubles the features to `size`, and adds its detail to the picture at twice that."""

    def __init__(self, inputs: int, width: int, size: int, word_features: int) -> None:
        super().__init__()
        self._size, self.up = size, _Layer(UpsamplingConv(inputs, width), width)
        self.attention = _CrossAttention(width, word_features) if size == _NOISY_SIZES[1] else None
        self.conv = _conv(width, width) if size in _NOISY_SIZES else None
        self.noise_scale = nn.Parameter(0.05 * torch.randn(width, 1, 1)) if self.conv else None
        # Nearly silent at first, so that a model that gains a level draws what it drew before.
        self.to_pixels = UpsamplingConv(width, 3, bias=True)
        for weight in self.to_pixels.parameters():
            weight.data *= SMALL_GAIN

    def forward(
        self, features: Tensor, picture: Tensor | None, text: Text, noise: NoiseParts
    ) -> tuple[Tensor, Tensor]:
        features = self.up(features)
        if self.attention:
            features = self.attention(features, text)
        if self.conv and self.noise_scale is not None:
            scale, own = (each.to(features.dtype) for each in (self.noise_scale, noise.maps[self._size]))
            features = features + self.conv(features.addcmul(scale, own))
        detail = self.to_pixels(features).float()
        if picture is None:
            return features, detail
        return features, detail + F.interpolate(picture, scale_factor=2, mode="bilinear")


@GENERATORS.register("layout")
class LayoutGenerator(Generator):
    class Config(PriorConfig):
        width: Annotated[int, Field(ge=2)]

    first_sizes = (64, 128, 256, 512)
    needs_layout = grows = True
    gives_features = False

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self._size, self._noise_sizes = (
            settings.generator.first_size,
            (settings.generator.noise, sum(_NOISE_LENGTHS)),
        )
        width, words = 4 * self.config.width, 4 * self.config.width
        wide = width * 3 // 2
        self.context = nn.Conv1d(
            settings.encoders.features, words, 2 * WORD_CONTEXT + 1, padding=WORD_CONTEXT
        )
        self.to_words = nn.Linear(words, words)
        self.first = _conv(SHAPE[0] + 1, width)
        self.style = nn.Linear(_STYLE, width, bias=False)
        self.coarse = nn.Sequential(
            _Layer(nn.Conv2d(width, wide, 2, 2, bias=False), wide),
            _conv(wide, wide),
            _conv(wide, wide),
            nn.ConvTranspose2d(wide, width, 2, 2, bias=False),
        )
        self.attentions = nn.ModuleList(_CrossAttention(width, words) for _ in range(2))
        self.convs = nn.ModuleList(_conv(width, width) for _ in range(2))
        self.levels, size = nn.ModuleList(), 2 * SHAPE[1]
        while size < self._size:
            outputs = max(width // 2, min(width, _LEAST_WIDTH))
            self.levels.append(_Level(width, outputs, size, words))
            width, size = outputs, 2 * size
        self.to_images = nn.ModuleList([nn.Identity()])

    @classmethod
    def declare(cls, settings: Settings) -> Iterator[Declaration]:
        yield from super().declare(settings)
        if not 1 <= settings.model.generator.noise <= MAX_NOISE:
            raise RayganError(f"The layout generator needs a model.generator.noise from 1 to {MAX_NOISE}.")

    def forward(self, inputs: GeneratorInputs) -> Stages:
        return Stages([self._finished(self.paint(inputs, self._size)[-1], inputs)], None)

    def preview(self, inputs: GeneratorInputs) -> Tensor:
        return self._finished(self.paint(inputs, WHOLE_SIZE)[-1], inputs)

    def paint(self, inputs: GeneratorInputs, largest: int) -> list[Tensor]:
        """The picture at each size from 64 to `largest`. In training, only a crop above WHOLE_SIZE."""
        assert inputs.layout is not None
        noise, text = noise_parts(inputs.noise), self._in_context(inputs.text)
        layout = torch.cat([inputs.layout, noise.maps[SHAPE[1]]], dim=1)
        features = self.first(layout.contiguous(memory_format=torch.channels_last))
        features = self.attentions[0](features + 0.3 * self.style(noise.style)[..., None, None], text)
        features = features + self.coarse(features)
        features = self.attentions[1](features + self.convs[0](features), text)
        features = features + self.convs[1](features)
        pictures, picture, corners = [], None, inputs.corners
        for level in self.levels[: int(math.log2(largest // (2 * SHAPE[1])))]:
            if corners is not None and picture is not None and picture.shape[-1] == WHOLE_SIZE:
                features, picture = (
                    cropped(each, corners, CROP_SIZE / largest) for each in (features, picture)
                )
            features, picture = level(features, picture, text, noise)
            pictures.append(picture)
        return pictures

    def _in_context(self, text: Text) -> Text:
        """Each word takes in its neighbours, so that "crown" knows of the "black" before it."""
        words = self.to_words(F.gelu(self.context(2 * text.words.mT).mT))
        return text._replace(words=F.layer_norm(words, words.shape[2:]))

    def _finished(self, picture: Tensor, inputs: GeneratorInputs) -> Tensor:
        return mirrored(picture, inputs.noise).clamp(-1, 1)
