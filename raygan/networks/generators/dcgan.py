"""The generator of GAN-CLS (Reed and others, 2016)."""

from torch import nn

from raygan.networks.blocks import Style, ToImage, initialise_orthogonally
from raygan.networks.cues import Cues
from raygan.networks.generators.base import GENERATORS, FirstStage, Generator, Stages
from raygan.settings import ModelSettings


@GENERATORS.register("dcgan")
class DcganGenerator(Generator):
    """One stage, whose last doubling gives the image itself."""

    options = ("generator.self_attention",)

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        own = settings.generator
        self.first = FirstStage(settings, own.condition + own.noise, own.width, own.first_size // 2)
        self.to_images = nn.ModuleList([ToImage(own.width, Style.of(own), doubling=True)])
        initialise_orthogonally(self)

    def forward(self, cues: Cues) -> Stages:
        condition, gaussian = self.conditioning(cues)
        return Stages([self.first(condition, cues.noise.z)], gaussian)
