"""swift's generator: one stage, in which the noise lays a picture out and the words then colour it."""

import torch
from torch import nn

from raygan.networks.blocks import Style, ToImage, initialise_orthogonally, linear_block
from raygan.networks.cues import Cues
from raygan.networks.doubling import doublings, widths_by_size
from raygan.networks.generators.base import GENERATORS, Generator, Stages
from raygan.settings import ModelSettings

FIRST_STEERING = 0.3  # At full scale, the first scales and shifts would drown what they steer.


@GENERATORS.register("modulated")
class ModulatedGenerator(Generator):
    options = ("corrector",)
    gives_features = False
    has_condition = False  # A sentence vector reaches every pixel, so one word would change them all.
    least_noise = 1
    smallest_size = 32

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        own, style = settings.generator, Style.of(settings.generator)
        widths = widths_by_size(4, own.first_size, own.width, own.first_width)
        self.project = linear_block(own.noise, widths[4] * 4 * 4, style)
        self.steering = nn.ModuleList(nn.Linear(own.noise, 2 * width) for width in [*widths.values()][:-1])
        self.doublings = doublings(settings, widths)
        self.paint = ToImage(own.width, style)
        self.to_images = nn.ModuleList([nn.Identity()])
        initialise_orthogonally(self)
        for steer in self.steering:
            nn.init.orthogonal_(steer.get_parameter("weight"), FIRST_STEERING)

    def forward(self, cues: Cues) -> Stages:
        features = self.project(cues.noise.z).unflatten(1, (-1, 4, 4))
        for steer, doubling in zip(self.steering, self.doublings, strict=True):
            scale, shift = steer(cues.noise.z)[..., None, None].chunk(2, dim=1)
            features = doubling((features * (1 + scale)).add_(shift), cues.text)
        image = self.paint(features)
        # Mirrored by lot, subjects need only be learned facing one way, and nothing in between.
        is_mirrored = cues.noise.epsilon[:, :1, None, None] < 0
        return Stages([torch.where(is_mirrored, image.flip(3), image)], None)
