"""A further discriminator: small heads on a frozen network's features, after Sauer and others (2021)."""

import math

import torch
from torch import Tensor, nn

from raygan.networks.backbones import ResNetPyramid
from raygan.networks.discriminators.base import Discriminator, Pairs, Verdict
from raygan.settings import Settings


class PyramidDiscriminator(Discriminator):
    """One head for each map of the pyramid scores 4×4 patches, and their mean against the sentence.

    Matching scores are [pairs, heads, 1], and realism scores [images, heads, patches].
    """

    def __init__(self, settings: Settings, size: int, batch_size: int) -> None:
        super().__init__(settings, size, batch_size)
        width, shapes = settings.discriminator.pyramid_width, ResNetPyramid.shapes(size)
        self.heads = nn.ModuleList(self._head(channels, side, width) for channels, side in shapes)
        self.to_scores = nn.ModuleList(nn.Conv2d(width, 1, 1) for _ in shapes)
        self.to_wanted = nn.ModuleList(nn.Linear(self.sentence_width, width) for _ in shapes)
        self.initialise()

    def _head(self, channels: int, side: int, width: int) -> nn.Sequential:
        halvings = int(math.log2(side // ResNetPyramid.SMALLEST_MAP))
        if not halvings:
            return self.layer(channels, width, 3)
        return nn.Sequential(
            *(self.layer(inputs, width, 4, 2) for inputs in [channels, *[width] * (halvings - 1)])
        )

    def forward(self, pyramid: list[Tensor], pairs: Pairs) -> Verdict:
        sentence, realism, fits = self.compress(pairs.text.sentence), [], []
        for head, to_scores, to_wanted, features in zip(
            self.heads, self.to_scores, self.to_wanted, pyramid, strict=True
        ):
            patches = head(features)
            found = patches.mean((2, 3)).index_select(0, pairs.rows)
            realism.append(to_scores(patches).flatten(1))
            fits.append((found * to_wanted(sentence)).sum(1, keepdim=True) / math.sqrt(found.shape[1]))
        scores = torch.stack(realism, dim=1).float()
        matching = torch.stack(fits, dim=1) + scores.mean(2, keepdim=True).index_select(0, pairs.rows)
        return Verdict(matching, scores)

    def cost(self, scores: Tensor, real: bool) -> Tensor:
        """The hinge loss."""
        return (1 - scores if real else 1 + scores).relu().mean(2).sum(1)

    def fooling_cost(self, scores: Tensor) -> Tensor:
        return -scores.mean(2).sum(1)
