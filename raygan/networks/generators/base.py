"""What every generator has."""

from typing import ClassVar, NamedTuple, cast

import torch
from torch import Tensor, nn

from raygan.networks.blocks import SelfAttention, Style, ToImage, linear_block, up_blocks
from raygan.networks.conditioning import Conditioning, Gaussian
from raygan.networks.cues import Cues, Noise, PhotoPart
from raygan.parts import Registry
from raygan.settings import ModelSettings


class Stages(NamedTuple):
    features: list[Tensor]  # Each stage's, smallest first.
    condition: Gaussian | None  # For the KL term.


class Generator(nn.Module):
    """Called with `Cues`, it gives `Stages`. `to_images` turns each stage's features into an image."""

    # Which of the optional settings in `recipes.compatibility` this kind honours.
    options: ClassVar[tuple[str, ...]] = ()
    needs_photo: ClassVar[bool] = False
    needs_box: ClassVar[bool] = False
    gives_features: ClassVar[bool] = True  # If not, its one stage's features are the picture itself.
    has_condition: ClassVar[bool] = True
    least_noise: ClassVar[int] = 0
    smallest_size: ClassVar[int] = 16
    to_images: nn.ModuleList

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        if self.has_condition:
            self.conditioning = Conditioning(settings)
        self._noise_sizes = (settings.generator.noise, settings.generator.condition)

    @classmethod
    def reads(cls, settings: ModelSettings) -> set[PhotoPart]:
        return set()

    @property
    def last_to_image(self) -> ToImage:
        return cast(ToImage, self.to_images[-1])

    def noise(self, batch: int, device: torch.device, random: torch.Generator | None = None) -> Noise:
        return Noise(
            *(torch.randn(batch, size, device=device, generator=random) for size in self._noise_sizes)
        )

    def images(self, stages: Stages) -> list[Tensor]:
        return [
            to_image(features) for to_image, features in zip(self.to_images, stages.features, strict=True)
        ]

    def word_attention(self, stages: Stages, cues: Cues) -> list[Tensor]:
        """For each stage that attends to words, a map of each word: [batch, words, height, width]."""
        return []


GENERATORS: Registry[type[Generator]] = Registry("generator")


class FirstStage(nn.Module):
    """From a vector to 4×4 features, then up-blocks that halve the channels, the last one to `width`."""

    def __init__(self, settings: ModelSettings, inputs: int, width: int, size: int) -> None:
        super().__init__()
        style, channels = Style.of(settings.generator), settings.generator.first_width
        self.project = linear_block(inputs, channels * 4 * 4, style)
        self.up = up_blocks(channels, width, size // 4, style)
        if settings.generator.self_attention:
            last = len(self.up) - 1
            self.up.insert(last, SelfAttention(max(channels >> last, 1)))

    def forward(self, *vectors: Tensor) -> Tensor:
        return self.up(self.project(torch.cat(vectors, dim=1)).unflatten(1, (-1, 4, 4)))
