"""A U-Net that finds what a caption would change in a photo, and changes that alone."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor, nn

from raygan.networks.blocks import Style, conv_block, initialise_orthogonally
from raygan.networks.doubling import WORD_SIZES, doublings, widths_by_size
from raygan.networks.text_encoder import Text
from raygan.settings import ModelSettings

SMALLEST_SIZE = 8
SMALLEST_PHOTO = 2 * WORD_SIZES[0]  # Below this, no pixel would read the words.
# A pixel whose chance of changing is under CLOSED stays exactly. From OPEN on, it changes fully.
CLOSED, OPEN = 0.2, 0.5


class MaskedEdit(NamedTuple):
    images: Tensor
    paint: Tensor  # The colour that each pixel gets where the mask is open.
    mask_logits: Tensor  # [batch, 1, height, width]


class MaskedEditor(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        width = settings.corrector_width
        widths = widths_by_size(SMALLEST_SIZE, settings.image_size, width, settings.generator.first_width)
        style = Style()
        self.first = conv_block(3, width, style)
        self.halvings = nn.ModuleList(
            conv_block(inputs, outputs, style, halving=True)
            for inputs, outputs in itertools.pairwise(reversed(widths.values()))
        )
        self.middle = conv_block(widths[SMALLEST_SIZE], widths[SMALLEST_SIZE], style)
        self.doublings = doublings(settings, widths)
        self.to_paint = nn.Conv2d(width, 3, 3, padding=1)
        self.to_mask = nn.Sequential(nn.Conv2d(width + 1, width, 1), nn.ReLU(), nn.Conv2d(width, 1, 1))
        initialise_orthogonally(self)

    def forward(self, photos: Tensor, text: Text) -> MaskedEdit:
        seen = [self.first(photos)]
        for halving in self.halvings:
            seen.append(halving(seen[-1]))
        features = self.middle(seen.pop())
        for doubling in self.doublings:
            features = doubling(features, text) + seen.pop()
        paint = self.to_paint(features).float()
        difference = (paint.detach() - photos).abs().amax(1, keepdim=True)
        mask_logits = self.to_mask(torch.cat([features, difference], dim=1)).float()
        mask = ((mask_logits.detach().sigmoid() - CLOSED) / (OPEN - CLOSED)).clamp(0, 1)
        return MaskedEdit(photos.lerp(paint, mask), paint, mask_logits)
