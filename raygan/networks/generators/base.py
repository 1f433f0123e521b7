"""What every generator has."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, NamedTuple, cast

import torch
from pydantic import Field
from torch import Tensor, nn

from raygan.errors import RayganError
from raygan.networks.blocks import BlockConfig, BlockOptions, SelfAttention, ToImage, linear_block, up_blocks
from raygan.networks.conditioning import ConditionConfig, Conditioning, Gaussian
from raygan.networks.encoders import Encoders
from raygan.networks.inputs import GeneratorInputs, Noise, PhotoPart
from raygan.parts import Declaration, Part, Registry
from raygan.settings import ModelSettings, PartConfig, Settings


class Stages(NamedTuple):
    features: list[Tensor]  # Each stage's, smallest first.
    condition: Gaussian | None  # For the KL term.


class FirstStageConfig(BlockConfig, ConditionConfig):
    first_width: Annotated[int, Field(ge=8)]
    self_attention: bool = False


class Generator(Part, nn.Module):
    """Called with `GeneratorInputs`, it gives `Stages`. `to_images` has each stage's output layer.

    If its `Config` extends `ConditionConfig`, it gets a `conditioning` layer.
    """

    section = "model.generator"
    Config: ClassVar[type[PartConfig]] = FirstStageConfig
    first_sizes: ClassVar[tuple[int, ...]] = (16, 32, 64, 128, 256)
    needs_box: ClassVar[bool] = False
    needs_layout: ClassVar[bool] = False  # If so, the model has a prior that draws one.
    grows: ClassVar[bool] = False  # Whether its weights fit the same generator at a larger size.
    needs_image_encoder: ClassVar[bool] = False  # If so, a loaded model keeps it, and `attach` gets it.
    gives_features: ClassVar[bool] = True  # Whether its last stage has features at the image's size, for DCM.
    to_images: nn.ModuleList

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.config: Any = self.Config.of(settings.generator)
        if isinstance(self.config, ConditionConfig):
            self.conditioning = Conditioning(settings)
        self._noise_sizes = (settings.generator.noise, settings.generator.get("condition", 1))

    @classmethod
    def declare(cls, settings: Settings) -> Iterator[Declaration]:
        yield from super().declare(settings)
        own = settings.model.generator
        if own.first_size not in cls.first_sizes:
            sizes = ", ".join(map(str, cls.first_sizes))
            raise RayganError(f"For the {own.kind} generator, model.generator.first_size is one of {sizes}.")

    def attach(self, encoders: Encoders) -> None:
        """Called once with the model's frozen encoders, for a generator that runs them itself."""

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

    def preview(self, inputs: GeneratorInputs) -> Tensor:
        """The finished image, or a smaller one if that is cheaper."""
        return self.last_to_image(self(inputs).features[-1])

    def word_attention(self, stages: Stages, inputs: GeneratorInputs) -> list[Tensor]:
        """For each stage that attends to words, a map of each word: [batch, words, height, width]."""
        return []


GENERATORS: Registry[type[Generator]] = Registry("generator", Generator)


class FirstStage(nn.Module):
    """From a vector to 4×4 features, then up-blocks that halve the channels, the last one to `width`."""

    def __init__(self, settings: ModelSettings, inputs: int, width: int, size: int) -> None:
        super().__init__()
        own = FirstStageConfig.of(settings.generator)
        options, channels = BlockOptions.of(settings.generator), own.first_width
        self.project = linear_block(inputs, channels * 4 * 4, options)
        self.up = up_blocks(channels, width, size // 4, options)
        if own.self_attention:
            last = len(self.up) - 1
            self.up.insert(last, SelfAttention(max(channels >> last, 1)))

    def forward(self, *vectors: Tensor) -> Tensor:
        return self.up(self.project(torch.cat(vectors, dim=1)).unflatten(1, (-1, 4, 4)))
