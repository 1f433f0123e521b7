"""DAMSM pretraining: the two encoders learn which caption belongs to which photo."""

from typing import NamedTuple

from torch import Tensor, nn

from raygan.data.batches import Batch
from raygan.data.pixels import to_images
from raygan.losses.damsm import damsm_loss
from raygan.networks.backbones import Inception
from raygan.networks.system import System
from raygan.networks.text_encoder import Text
from raygan.objectives.base import Objective, Terms
from raygan.settings import Settings


class Pairs(NamedTuple):
    images: Tensor
    text: Text
    classes: Tensor


class Matching(Objective[Pairs, tuple[Tensor, Tensor]]):
    trains = ("text_encoder", "image_encoder")

    def __init__(self, system: System, settings: Settings) -> None:
        super().__init__(system, settings)
        self.image_size = settings.matching.image_size
        if isinstance(system.image_encoder.backbone, Inception):
            system.image_encoder.backbone.requires_grad_(False)

    def prepare(self, batch: Batch) -> Pairs:
        return Pairs(to_images(batch.pixels), self.system.text_encoder(batch.tokens), batch.classes)

    def forward(self, inputs: Pairs) -> tuple[Tensor, Tensor]:
        return self.system.image_encoder(inputs.images)

    def learner_terms(self, inputs: Pairs, outputs: tuple[Tensor, Tensor]) -> Terms:
        terms = damsm_loss(*outputs, *inputs.text, inputs.classes, self.settings.matching)
        return {
            "words": terms.word_image_to_text + terms.word_text_to_image,
            "sentence": terms.sentence_image_to_text + terms.sentence_text_to_image,
        }

    def adjust_gradients(self) -> None:
        lstm = self.system.text_encoder.lstm_parameters()
        nn.utils.clip_grad_norm_(lstm, self.settings.matching.lstm_gradient_clip)
