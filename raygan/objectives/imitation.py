"""An editor's phase without a discriminator: it learns what a change of caption does to a generation."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from raygan.data.batches import Batch
from raygan.networks.cues import Cues, Noise
from raygan.networks.masked_editor import MaskedEdit
from raygan.networks.system import System
from raygan.objectives.base import Objective, Terms, even_lots
from raygan.objectives.showing import moved
from raygan.settings import Settings

# On pixels from -1 to 1. Below this, a difference is not the caption's doing, and is not to be learned.
LEAST_CHANGE = 0.25
MOST_ZOOM = 1.25
PAINT_WEIGHT = 4
UNCHANGED_WEIGHT = 0.1  # The mask keeps these pixels, so their paint matters little.


class Lesson(NamedTuple):
    cues: Cues
    sources: Tensor  # For each picture, the row of the one that is to be edited into it.
    shifts: Tensor
    zooms: Tensor


class Attempt(NamedTuple):
    edit: MaskedEdit
    sources: Tensor
    targets: Tensor


class Imitation(Objective[Lesson, Attempt]):
    trains = ("corrector",)
    image_size = 16  # Only the captions are used.
    second_captions = False

    def __init__(self, system: System, settings: Settings) -> None:
        super().__init__(system, settings)
        assert system.corrector is not None
        self._editor = system.corrector

    def prepare(self, batch: Batch) -> Lesson:
        """Rows pair up from both ends. A pair shares all but its caption, and each is the other's source."""
        count, device = len(batch.tokens), batch.tokens.device
        rows = torch.arange(count, device=device)
        partners = count - 1 - rows
        shared = rows.minimum(partners)
        noise = Noise(*(part[shared] for part in self.system.generator.noise(count, device)))
        spreads = (2 * torch.rand(count, 3, device=device) - 1)[shared]
        is_swapped = even_lots(rows) <= self.settings.correction.swapped_captions
        return Lesson(
            Cues(self.system.text_encoder(batch.tokens), noise, batch.boxes[shared]),
            sources=torch.where(is_swapped, partners, rows),
            shifts=self.settings.discriminator.shift * spreads[:, :2],
            zooms=MOST_ZOOM ** spreads[:, 2:],
        )

    def forward(self, inputs: Lesson) -> Attempt:
        pictures = moved(self.system(inputs.cues), inputs.shifts, inputs.zooms)
        sources = pictures.index_select(0, inputs.sources).contiguous(memory_format=torch.channels_last)
        return Attempt(self._editor(sources, inputs.cues.text), sources, pictures)

    def learner_terms(self, inputs: Lesson, outputs: Attempt) -> Terms:
        edit, sources, targets = outputs
        has_changed = ((targets - sources).abs().amax(1, keepdim=True) > LEAST_CHANGE).float()
        errors = (edit.paint - targets).abs() * (has_changed + UNCHANGED_WEIGHT)
        return {
            "mask": F.binary_cross_entropy_with_logits(edit.mask_logits, has_changed),
            "paint": PAINT_WEIGHT * errors.mean(),
        }
