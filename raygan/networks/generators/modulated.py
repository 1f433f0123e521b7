"""swift-1's generator: one stage, in which the noise lays a picture out and the words then colour it."""

from collections.abc import Iterator

import torch
from torch import nn

from raygan.errors import RayganError
from raygan.networks.blocks import BlockOptions, ToImage, initialise_orthogonally, linear_block
from raygan.networks.decoder import DecoderConfig, decoder_blocks, widths_by_size
from raygan.networks.generators.base import GENERATORS, Generator, Stages
from raygan.networks.inputs import GeneratorInputs
from raygan.parts import Declaration
from raygan.settings import ModelSettings, Settings

FILM_GAIN = 0.3  # At 1, the initial scales and shifts would be larger than the features.


@GENERATORS.register("modulated")
class ModulatedGenerator(Generator):
    """It has no sentence condition: that would reach every pixel, so one word would change them all."""

    Config = DecoderConfig
    first_sizes = (32, 64, 128, 256)
    gives_features = False

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        own, options = settings.generator, BlockOptions.of(settings.generator)
        widths = widths_by_size(4, own.first_size, self.config.width, self.config.first_width)
        self.project = linear_block(own.noise, widths[4] * 4 * 4, options)
        # `steering` is FiLM from the noise. Saved models fix these three names.
        self.steering = nn.ModuleList(nn.Linear(own.noise, 2 * width) for width in [*widths.values()][:-1])
        self.doublings = decoder_blocks(settings, widths)
        self.paint = ToImage(self.config.width, options)
        self.to_images = nn.ModuleList([nn.Identity()])
        initialise_orthogonally(self)
        for film in self.steering:
            nn.init.orthogonal_(film.get_parameter("weight"), FILM_GAIN)

    @classmethod
    def declare(cls, settings: Settings) -> Iterator[Declaration]:
        yield from super().declare(settings)
        if not settings.model.generator.noise:
            raise RayganError("The modulated generator needs model.generator.noise of at least 1.")

    def forward(self, inputs: GeneratorInputs) -> Stages:
        features = self.project(inputs.noise.z).unflatten(1, (-1, 4, 4))
        for film, block in zip(self.steering, self.doublings, strict=True):
            scale, shift = film(inputs.noise.z)[..., None, None].chunk(2, dim=1)
            features = block((features * (1 + scale)).add_(shift), inputs.text)
        image = self.paint(features)
        # Half of the samples are flipped, chosen by the noise, so subjects are learned facing one way.
        is_mirrored = inputs.noise.epsilon[:, :1, None, None] < 0
        return Stages([torch.where(is_mirrored, image.flip(3), image)], None)
