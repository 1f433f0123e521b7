"""The loss terms that only the layout generator has."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raygan.data.layouts import PARTS, SIDE
from raygan.losses import distances
from raygan.losses.damsm import Gammas, word_loss
from raygan.networks.text_encoder import WORD_CONTEXT, Text
from raygan.objectives.base import Terms
from raygan.objectives.gan import GanObjective
from raygan.objectives.painting import Painting
from raygan.objectives.terms import LOSSES, LossInputs, LossTerm
from raygan.settings import Settings

COLOUR_SIZE = 32


class PaintingTerm(LossTerm):
    @classmethod
    def applies(cls, objective: type[GanObjective], settings: Settings) -> bool:
        return issubclass(objective, Painting)


@LOSSES.register("colour")
class Colour(PaintingTerm):
    def forward(self, inputs: LossInputs) -> Tensor:
        fakes, reals = (F.adaptive_avg_pool2d(each, COLOUR_SIZE) for each in (inputs.fakes, inputs.reals))
        return distances.absolute_distance(fakes, reals, inputs.batch.sample_weights)


@LOSSES.register("feature_matching")
class FeatureMatching(PaintingTerm):
    """A perceptual loss on the features that a projected discriminator has computed anyway."""

    first_view_only = True
    discriminator: ClassVar[str] = "pyramid"

    @classmethod
    def applies(cls, objective: type[GanObjective], settings: Settings) -> bool:
        return super().applies(objective, settings) and bool(settings.loss.weight(cls.discriminator))

    def forward(self, inputs: LossInputs) -> Tensor:
        place = list(self.objective.adversary.networks).index(self.discriminator)
        errors = [
            distances.squared_distance(fakes[: len(reals)], reals, inputs.batch.sample_weights)
            for reals, fakes in zip(*inputs.for_discriminators[place], strict=True)
        ]
        return torch.stack(errors).mean()


@LOSSES.register("dino_matching")
class DinoMatching(FeatureMatching):
    discriminator = "dino"


class PartMatcher(nn.Module):
    """DAMSM's word loss, on regions that know only which part they lie on and its colour."""

    WIDTH, FEATURES = 128, 64

    def __init__(self, word_features: int) -> None:
        super().__init__()
        self._gammas = Gammas()
        self.words = nn.Conv1d(word_features, self.FEATURES, 2 * WORD_CONTEXT + 1, padding=WORD_CONTEXT)
        self.regions = nn.Sequential(
            nn.Conv2d(1 + PARTS + 3 * (COLOUR_SIZE // SIDE) ** 2, self.WIDTH, 1),
            nn.SiLU(),
            nn.Conv2d(self.WIDTH, self.FEATURES, 1),
        )

    def forward(self, images: Tensor, layouts: Tensor, text: Text, classes: Tensor) -> Tensor:
        mask, parts = layouts[:, :1], layouts[:, -PARTS:]
        colours = F.pixel_unshuffle(F.adaptive_avg_pool2d(images, COLOUR_SIZE), COLOUR_SIZE // SIDE)
        regions = self.regions(2 * torch.cat([mask, parts, colours * (mask + 1)], dim=1))
        words = self.words(text.words.mT).mT
        return word_loss(regions, words, text.mask, classes, self._gammas)


@LOSSES.register("part_matching")
class PartMatching(PaintingTerm):
    """The matcher learns from the photos alone, and the generator learns to satisfy it."""

    def setup(self) -> None:
        self.matcher = PartMatcher(self.objective.settings.model.encoders.features)

    def forward(self, inputs: LossInputs) -> Terms:
        batch, frozen = inputs.batch, {name: each.detach() for name, each in self.matcher.named_parameters()}
        on_fakes = (inputs.fakes, batch.layouts, inputs.text, batch.text_classes)
        return {
            "part_matcher": self.matcher(inputs.reals, batch.layouts, batch.own_text, batch.classes),
            "part_matching": torch.func.functional_call(self.matcher, frozen, on_fakes),
        }
