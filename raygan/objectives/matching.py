"""Pretraining: the two encoders learn which caption belongs to which photo."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from raygan.data.batches import Batch
from raygan.data.pixels import to_images
from raygan.losses.contrastive import nt_xent, ranking_loss
from raygan.losses.damsm import damsm_loss
from raygan.networks.backbones import Inception
from raygan.networks.system import System
from raygan.networks.text_encoder import Text
from raygan.objectives.base import Clipping, Objective, Terms, summed
from raygan.settings import PairLosses, Settings


class Captioned(NamedTuple):
    images: Tensor
    texts: Sequence[Text]  # One caption of each photo, or two for contrastive learning.
    classes: Tensor


def pair_terms(regions: Tensor, vector: Tensor, text: Text, classes: Tensor, weights: PairLosses) -> Terms:
    """How poorly each image and its caption pick each other out of the batch."""
    terms = {}
    if weights.damsm:
        damsm = damsm_loss(regions, vector, text.words, text.sentence, text.mask, classes, weights)
        terms["damsm"] = weights.damsm * torch.stack(damsm).sum()
    if weights.ranking:
        terms["ranking"] = weights.ranking * ranking_loss(vector, text.sentence, classes, weights.margin)
    return terms


class Matching(Objective[Captioned, tuple[Tensor, Tensor]]):
    trains = ("text_encoder", "image_encoder")

    def __init__(self, system: System, settings: Settings) -> None:
        super().__init__(system, settings)
        self.image_size = settings.model.encoders.image_size
        self.second_captions = settings.matching.contrastive > 0
        lstm = system.text_encoder.lstm_parameters()
        if system.text_encoder.settled_words:  # A generator has learned what it makes of those words.
            for weight in lstm:
                weight.requires_grad_(False)
        else:
            self.clipping = Clipping(lstm, settings.matching.lstm_gradient_clip)
        if isinstance(system.image_encoder.backbone, Inception):
            system.image_encoder.backbone.requires_grad_(False)
        if not settings.matching.damsm:
            system.image_encoder.to_regions.requires_grad_(False)

    def prepare(self, batch: Batch) -> Captioned:
        texts = [self.system.text_encoder(tokens) for tokens in self.captions(batch)]
        return Captioned(to_images(batch.pixels), texts, batch.classes)

    def forward(self, inputs: Captioned) -> tuple[Tensor, Tensor]:
        return self.system.image_encoder(inputs.images)

    def learner_terms(self, inputs: Captioned, outputs: tuple[Tensor, Tensor]) -> Terms:
        """Equations 7 to 10 of the contrastive paper, if there are two captions."""
        weights = self.settings.matching
        terms = summed(pair_terms(*outputs, text, inputs.classes, weights) for text in inputs.texts)
        if weights.contrastive:
            sentences = torch.stack([text.sentence for text in inputs.texts])
            terms["contrastive"] = weights.contrastive * nt_xent(sentences, weights.temperature)
        return terms
