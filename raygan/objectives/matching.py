"""Pretraining: the two encoders learn which caption belongs to which photo."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from raygan.data.batches import Batch
from raygan.data.pixels import to_images
from raygan.errors import RayganError
from raygan.losses.contrastive import Margin, Temperature, nt_xent, ranking_loss
from raygan.losses.damsm import Gammas, damsm_loss
from raygan.networks.encoders import ENCODER_PARTS
from raygan.networks.system import System
from raygan.networks.text_encoder import Text
from raygan.objectives.base import OBJECTIVES, Objective, Terms, summed
from raygan.parts import Declaration
from raygan.settings import PartConfig, Schedule, Settings


class LstmClip(PartConfig):
    lstm_gradient_clip: PositiveFloat = 0.25


class MatchingInputs(NamedTuple):
    images: Tensor
    texts: Sequence[Text]  # One caption of each photo, or two for contrastive learning.
    classes: Tensor


@OBJECTIVES.register("matching")
class Matching(Objective[MatchingInputs, tuple[Tensor, Tensor]]):
    class Config(Schedule):
        damsm: NonNegativeFloat = 0
        ranking: NonNegativeFloat = 0
        contrastive: NonNegativeFloat = 0

    config: Config
    trains = ENCODER_PARTS

    def __init__(self, system: System, settings: Settings, phase: str) -> None:
        super().__init__(system, settings, phase)
        own = settings.section(phase)
        self._gammas, self._margin, self._temperature = Gammas.of(own), Margin.of(own), Temperature.of(own)
        self.image_size, self.second_captions = (
            settings.model.encoders.image_size,
            self.config.contrastive > 0,
        )
        lstms = (module for module in system.text_encoder.modules() if isinstance(module, nn.LSTM))
        if weights := [weight for lstm in lstms for weight in lstm.parameters() if weight.requires_grad]:
            self.clipping = weights, LstmClip.of(own).lstm_gradient_clip
        if not self.config.damsm:
            system.image_encoder.to_regions.requires_grad_(False)

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return settings.pretrained.encoders is None

    @classmethod
    def declare(cls, settings: Settings, phase: str) -> Iterator[Declaration]:
        yield from super().declare(settings, phase)
        own = cls.Config.of(settings.section(phase))
        if not (own.damsm or own.ranking):
            raise RayganError(
                f"The encoders would learn nothing. Set {phase}.damsm or {phase}.ranking above 0."
            )
        is_lstm = settings.model.encoders.text == "lstm"
        used: dict[type[PartConfig], float] = {
            Gammas: own.damsm,
            Margin: own.ranking,
            Temperature: own.contrastive,
            LstmClip: is_lstm,
        }
        yield from ((phase, config) for config in used if used[config])

    @classmethod
    def reads_layouts(cls, settings: Settings) -> bool:
        return False

    def prepare(self, batch: Batch) -> MatchingInputs:
        return MatchingInputs(to_images(batch.pixels), self.encode_captions(batch), batch.classes)

    def forward(self, inputs: MatchingInputs) -> tuple[Tensor, Tensor]:
        return self.system.image_encoder(inputs.images)

    def losses(self, inputs: MatchingInputs, outputs: tuple[Tensor, Tensor]) -> Terms:
        """Equations 7 to 10 of the contrastive paper, if there are two captions."""
        terms = summed(self._pair_terms(*outputs, text, inputs.classes) for text in inputs.texts)
        if self.config.contrastive:
            sentences = torch.stack([text.sentence for text in inputs.texts])
            terms["contrastive"] = self.config.contrastive * nt_xent(sentences, self._temperature.temperature)
        return terms

    def _pair_terms(self, regions: Tensor, vector: Tensor, text: Text, classes: Tensor) -> Terms:
        terms, own = {}, self.config
        if own.damsm:
            terms["damsm"] = (
                own.damsm * torch.stack(damsm_loss(regions, vector, *text[:3], classes, self._gammas)).sum()
            )
        if own.ranking:
            terms["ranking"] = own.ranking * ranking_loss(vector, text.sentence, classes, self._margin.margin)
        return terms
