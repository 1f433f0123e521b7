"""The generator of GAWWN (Reed and others, 2016), which is told where to draw by a box."""

import torch
from torch import nn

from raygan.networks.blocks import (
    Style,
    ToImage,
    conv_block,
    initialise_orthogonally,
    linear_block,
    up_blocks,
)
from raygan.networks.boxes import place_in_boxes, tile_in_boxes
from raygan.networks.cues import Cues
from raygan.networks.generators.base import GENERATORS, FirstStage, Generator, Stages
from raygan.settings import ModelSettings

GRID = 16  # The size at which the two paths meet.


@GENERATORS.register("boxed")
class BoxedGenerator(Generator):
    """A global path draws the scene, and a local one the subject, which is placed in the box."""

    options = ("generator.self_attention",)
    needs_box = True
    smallest_size = 2 * GRID

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        own, style = settings.generator, Style.of(settings.generator)
        condition, inputs, channels = own.condition, own.condition + own.noise, own.first_width // 4
        self.encode_place = nn.Sequential(
            conv_block(condition, condition, style, halving=True),
            conv_block(condition, condition, style, halving=True),
            nn.Flatten(),
            linear_block(condition * 4 * 4, condition, style),
        )
        self.global_path, self.local_path = (FirstStage(settings, inputs, channels, GRID) for _ in range(2))
        self.mix = conv_block(2 * channels, channels, style)
        self.up = up_blocks(channels, own.width, own.first_size // (2 * GRID), style)
        self.to_images = nn.ModuleList([ToImage(own.width if self.up else channels, style, doubling=True)])
        initialise_orthogonally(self)

    def forward(self, cues: Cues) -> Stages:
        condition, gaussian = self.conditioning(cues)
        scene = self.global_path(self.encode_place(tile_in_boxes(condition, cues.boxes, GRID)), cues.noise.z)
        subject = place_in_boxes(self.local_path(condition, cues.noise.z), cues.boxes)
        return Stages([self.up(self.mix(torch.cat([scene, subject], dim=1)))], gaussian)
