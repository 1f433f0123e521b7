"""A decoder's step from one size to the next, in which pixels read the caption's words."""

import itertools

from torch import Tensor, nn

from raygan.networks.attention import DynamicMemory
from raygan.networks.blocks import Style, conv_block, up_block
from raygan.networks.text_encoder import Text
from raygan.settings import ModelSettings

# Smaller maps have no parts for a word to name, and larger ones make attention dear.
WORD_SIZES = (16, 32, 64)
EXTRA_CONV_SIZE = 16


class Doubling(nn.Module):
    def __init__(self, settings: ModelSettings, inputs: int, outputs: int, size: int) -> None:
        """`size` is the input's side."""
        super().__init__()
        words, own, style = settings.encoders.features, settings.generator, Style.of(settings.generator)
        self.memory = DynamicMemory(inputs, words, own.memory) if size in WORD_SIZES else None
        self.conv = conv_block(inputs, inputs, style) if size == EXTRA_CONV_SIZE else nn.Identity()
        self.up = up_block(inputs, outputs, style)

    def forward(self, features: Tensor, text: Text) -> Tensor:
        return self.up(self.conv(features if self.memory is None else self.memory(features, text)))


def doublings(settings: ModelSettings, widths: dict[int, int]) -> nn.ModuleList:
    """`widths` has the channels at each size, smallest first."""
    return nn.ModuleList(
        Doubling(settings, widths[size], widths[doubled], size)
        for size, doubled in itertools.pairwise(widths)
    )


def widths_by_size(smallest: int, largest: int, last_width: int, most: int) -> dict[int, int]:
    """Each doubling halves the channels, so that each costs the same."""
    sizes = (2**power for power in range(smallest.bit_length() - 1, largest.bit_length()))
    return {size: min(last_width * largest // size, max(most, last_width)) for size in sizes}
