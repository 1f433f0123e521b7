"""The staged generator of the DM-GAN family."""

import itertools
import math
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raygan.networks.affine import AffineCombination, Photo
from raygan.networks.attention import DynamicMemory
from raygan.networks.blocks import (
    ResidualBlock,
    SelfJoiningResidualBlock,
    ToImage,
    UpBlock,
    initialise_orthogonally,
)
from raygan.networks.text_encoder import Text
from raygan.settings import ModelSettings


class Noise(NamedTuple):
    """All that is random in a picture."""

    z: Tensor  # [batch, noise]
    epsilon: Tensor  # [batch, condition]; the conditioning sample


class Stages(NamedTuple):
    features: list[Tensor]  # Each stage's, smallest first.
    mean: Tensor
    log_variance: Tensor


class ConditioningAugmentation(nn.Module):
    def __init__(self, sentence_features: int, condition: int) -> None:
        super().__init__()
        self.project = nn.Linear(sentence_features, 4 * condition)

    def forward(self, sentence: Tensor, epsilon: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A sample of the condition, its mean and its log variance."""
        mean, log_variance = F.glu(self.project(sentence), dim=1).float().chunk(2, dim=1)
        return mean + epsilon * (log_variance / 2).exp(), mean, log_variance


class FirstStage(nn.Module):
    """From a vector to 4×4 features, then up-blocks that halve the channels, the last one to `width`."""

    def __init__(self, inputs: int, channels: int, width: int, size: int) -> None:
        super().__init__()
        self.project = nn.Linear(inputs, 2 * channels * 4 * 4, bias=False)
        self.norm = nn.BatchNorm1d(2 * channels * 4 * 4)
        halved = [channels >> block for block in range(int(math.log2(size // 4)))]
        self.up = nn.Sequential(*(UpBlock(*pair) for pair in itertools.pairwise([*halved, width])))

    def forward(self, vector: Tensor) -> Tensor:
        return self.up(F.glu(self.norm(self.project(vector)), dim=1).unflatten(1, (-1, 4, 4)))


class RefiningStage(nn.Module):
    """Reads the words from memory, and doubles the size."""

    def __init__(self, width: int, word_features: int, memory: int, residual_blocks: int) -> None:
        super().__init__()
        self.memory = DynamicMemory(width, word_features, memory)
        later_blocks = (ResidualBlock(2 * width) for _ in range(residual_blocks - 1))
        self.residual = nn.Sequential(SelfJoiningResidualBlock(2 * width), *later_blocks)
        self.up = UpBlock(2 * width, width)

    def forward(self, features: Tensor, text: Text) -> Tensor:
        return self.up(self.residual(self.memory(features, text)))


class Generator(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        own, text_features = settings.generator, settings.encoders.features
        self._noise_sizes = (own.noise, own.condition)
        self.conditioning = ConditioningAugmentation(text_features, own.condition)
        self.first = FirstStage(own.condition + own.noise, own.first_width, own.width, own.first_size)
        self.acm = AffineCombination(own.width, text_features, settings.acm_width) if settings.acm else None
        self.refiners = nn.ModuleList(
            RefiningStage(own.width, text_features, own.memory, own.residual_blocks)
            for _ in range(own.stages - 1)
        )
        self.to_images = nn.ModuleList(ToImage(own.width) for _ in range(own.stages))
        initialise_orthogonally(self)
        if self.acm is not None:
            self.acm.start_quiet()

    @property
    def last_to_image(self) -> ToImage:
        return cast(ToImage, self.to_images[-1])

    def noise(self, batch: int, device: torch.device, random: torch.Generator | None = None) -> Noise:
        return Noise(
            *(torch.randn(batch, size, device=device, generator=random) for size in self._noise_sizes)
        )

    def forward(self, text: Text, noise: Noise, photo: Photo | None = None) -> Stages:
        condition, mean, log_variance = self.conditioning(text.sentence, noise.epsilon)
        features = self.first(torch.cat([condition, noise.z], dim=1))
        if self.acm is not None:
            features = self.acm(features, *((photo.regions, photo.present) if photo else (None, None)))
        stages = [features]
        for refiner in self.refiners:
            stages.append(refiner(stages[-1], text))
        return Stages(stages, mean, log_variance)

    def images(self, stages: Stages) -> list[Tensor]:
        return [
            to_image(features) for to_image, features in zip(self.to_images, stages.features, strict=True)
        ]
