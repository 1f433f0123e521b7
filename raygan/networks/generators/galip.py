"""The generator of GALIP (Tao and others, 2023)."""

import itertools
from collections.abc import Iterator
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from raygan.errors import RayganError
from raygan.networks.clip import ClipImageConfig
from raygan.networks.deep_fusion import LEAK, DeepFusion, FusionUpBlock, widths_from_image
from raygan.networks.encoders import Encoders
from raygan.networks.generators.base import GENERATORS, Generator, Stages
from raygan.networks.inputs import GeneratorInputs
from raygan.networks.winograd import Conv3x3
from raygan.parts import Declaration
from raygan.settings import ModelSettings, PartConfig, Settings

BRIDGE_BLOCKS, CLIP_WEIGHT = 4, 0.1


class BridgeBlock(nn.Module):
    """A residual block of two convs, each followed by a deep fusion."""

    def __init__(self, width: int, condition: int) -> None:
        super().__init__()
        self.conv1, self.fusion1 = Conv3x3(width, width // 2), DeepFusion(width // 2, condition)
        self.conv2, self.fusion2 = Conv3x3(width // 2, width), DeepFusion(width, condition)

    def forward(self, features: Tensor, condition: Tensor) -> Tensor:
        return features + self.fusion2(self.conv2(self.fusion1(self.conv1(features), condition)), condition)


@GENERATORS.register("galip")
class GalipGenerator(Generator):
    """It predicts patches and prompts for CLIP's frozen ViT, and upsamples the result with deep fusion."""

    class Config(PartConfig):
        width: PositiveInt
        bridge_width: Annotated[int, Field(ge=2)] = 64

    first_sizes = (32, 64, 128, 224, 256)
    needs_image_encoder = True
    gives_features = False

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        own, clip = settings.generator, ClipImageConfig.of(settings.encoders)
        bridge, condition = self.config.bridge_width, own.noise + settings.encoders.features
        whole_size = 1 << (own.first_size - 1).bit_length()  # At 224 px, it has the blocks of 256.
        widths = widths_from_image(self.config.width, whole_size)[::-1]
        self._grid, self._prompts = clip.grid, 2 * clip.clip_image_layers // 3
        self.project = nn.Linear(own.noise, bridge * self._grid**2)
        self.bridge = nn.ModuleList(BridgeBlock(bridge, condition) for _ in range(BRIDGE_BLOCKS))
        self.to_patches = nn.Conv2d(bridge, clip.clip_image_width, 5, padding=2)
        self.to_prompts = nn.Linear(condition, self._prompts * clip.clip_image_width)
        self.from_patches = nn.Conv2d(clip.clip_image_width, widths[0], 5, padding=2)
        self.blocks = nn.ModuleList(
            FusionUpBlock(inputs, outputs, condition, min(8 << level, own.first_size))
            for level, (inputs, outputs) in enumerate(itertools.pairwise(widths))
        )
        # There is no tanh: pixels are clamped only when a picture is saved.
        self.to_images = nn.ModuleList(
            [nn.Sequential(nn.LeakyReLU(LEAK), nn.Conv2d(widths[-1], 3, 3, padding=1))]
        )

    @classmethod
    def declare(cls, settings: Settings) -> Iterator[Declaration]:
        yield from super().declare(settings)
        if settings.model.encoders.backbones != "clip" or not settings.model.generator.noise:
            raise RayganError(
                "The galip generator needs model.encoders.backbones=clip, "
                "and model.generator.noise of at least 1."
            )

    def attach(self, encoders: Encoders) -> None:
        # In a tuple, the ViT is no submodule, so it stays out of the generator's EMA and checkpoints.
        self._shared = (encoders.image_encoder.backbone,)

    def forward(self, inputs: GeneratorInputs) -> Stages:
        condition = torch.cat([inputs.noise.z, inputs.text.sentence], dim=1)
        features = self.project(inputs.noise.z).unflatten(1, (-1, self._grid, self._grid))
        for block in self.bridge:
            features = block(features, condition)
        patches = self.to_patches(features)
        prompts = self.to_prompts(condition).chunk(self._prompts, dim=1)
        features = self.from_patches(patches + CLIP_WEIGHT * self._through_clip(patches, prompts))
        for block in self.blocks:
            features = block(features, condition)
        return Stages([features], None)

    def _through_clip(self, patches: Tensor, prompts: tuple[Tensor, ...]) -> Tensor:
        """From the second layer on, each layer sees one prompt as a further token, until they run out."""
        (tower,) = self._shared
        tokens = tower.tokens(patches)
        for layer, block in enumerate(tower.network.transformer.resblocks):
            if 1 <= layer <= len(prompts):
                tokens = block(torch.cat([tokens, prompts[layer - 1][:, None]], dim=1))[:, :-1]
            else:
                tokens = block(tokens)
        return tower.patches(tokens)
