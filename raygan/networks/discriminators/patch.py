"""Patch discriminators: they score each patch of a map, and the patches' mean against the sentence."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from raygan.networks.discriminators.base import (
    DISCRIMINATORS,
    LayerConfig,
    LayeredDiscriminator,
    Logits,
    Pairs,
)
from raygan.settings import Settings

LARGEST_INPUT = 64


class PatchHeads(LayeredDiscriminator):
    """Conditional logits are [pairs, heads, 1], and unconditional ones [images, heads, patches]."""

    def add_heads(self, heads: Sequence[nn.Module], width: int) -> None:
        self.heads = nn.ModuleList(heads)
        self.to_scores = nn.ModuleList(nn.Conv2d(width, 1, 1) for _ in heads)
        self.to_wanted = nn.ModuleList(nn.Linear(self.sentence_width, width) for _ in heads)
        self.initialise()

    def logits(self, maps: Sequence[Tensor], pairs: Pairs) -> Logits:
        sentence, realism, fits = self.compress(pairs.text.sentence), [], []
        for head, to_scores, to_wanted, features in zip(
            self.heads, self.to_scores, self.to_wanted, maps, strict=True
        ):
            patches = head(features)
            found = patches.mean((2, 3)).index_select(0, pairs.rows)
            realism.append(to_scores(patches).flatten(1))
            fits.append((found * to_wanted(sentence)).sum(1, keepdim=True) / math.sqrt(found.shape[1]))
        scores = torch.stack(realism, dim=1).float()
        matching = torch.stack(fits, dim=1) + scores.mean(2, keepdim=True).index_select(0, pairs.rows)
        return Logits(matching, scores)


@DISCRIMINATORS.register("patch")
class PatchDiscriminator(PatchHeads):
    """Three layers on the pixels, at 64 px at most. It sees exact colours, which frozen features neglect."""

    class Config(LayerConfig):
        width: PositiveInt

    def __init__(self, settings: Settings, size: int, batch_size: int) -> None:
        super().__init__(settings, size, batch_size)
        width = self.config.width
        layers = (
            self.layer(3, width, 4, 2),
            self.layer(width, 2 * width, 2, 2),
            self.layer(2 * width, 2 * width, 4, 2),
        )
        self.add_heads([nn.Sequential(*layers)], 2 * width)

    def forward(self, images: Tensor, pairs: Pairs) -> Logits:
        if images.shape[-1] > LARGEST_INPUT:
            images = F.avg_pool2d(images, images.shape[-1] // LARGEST_INPUT)
        return self.logits([2 * images], pairs)
