"""Training an editor without a discriminator: it learns what a change of caption does to a generation."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from raygan.data.batches import Batch
from raygan.errors import RayganError
from raygan.networks.generators import GENERATORS
from raygan.networks.inputs import GeneratorInputs, Noise
from raygan.networks.system import System, has_editor
from raygan.objectives.augmentation import Translation, translated
from raygan.objectives.base import OBJECTIVES, Objective, Terms, stratified_uniforms
from raygan.parts import Declaration
from raygan.settings import Fraction, Schedule, Settings

MOST_ZOOM = 1.25


class DistillationInputs(NamedTuple):
    for_generator: GeneratorInputs
    sources: Tensor  # For each picture, the row of the one that is to be edited into it.
    shifts: Tensor
    zooms: Tensor


@OBJECTIVES.register("distillation")
class Distillation(Objective[DistillationInputs, tuple[Tensor, Tensor]]):
    class Config(Schedule):
        swapped_captions: Fraction = 0.875

    trains = ("editor",)
    image_size = 16  # Only the captions are used.

    def __init__(self, system: System, settings: Settings, phase: str) -> None:
        super().__init__(system, settings, phase)
        assert system.editor is not None
        self._editor, self._shift = system.editor, Translation.of(settings.discriminator).shift

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return has_editor(settings.model)

    @classmethod
    def declare(cls, settings: Settings, phase: str) -> Iterator[Declaration]:
        yield phase, cls.Config
        yield "discriminator", Translation
        model = settings.model
        if GENERATORS[model.generator.kind].reads(model):
            raise RayganError(
                f"{model.corrector} learns from a generator that sees no photo. Change model.corrector."
            )
        if not cls.Config.of(settings.section(phase)).swapped_captions:
            raise RayganError(
                f"{model.corrector} would learn to change nothing. Set {phase}.swapped_captions=0.875."
            )

    def prepare(self, batch: Batch) -> DistillationInputs:
        """Rows pair up from both ends. A pair shares all but its caption, and each is the other's source."""
        count, device = len(batch.tokens), batch.tokens.device
        rows = torch.arange(count, device=device)
        partners = count - 1 - rows
        shared = rows.minimum(partners)
        noise = Noise(*(part[shared] for part in self.system.generator.noise(count, device)))
        spreads = (2 * torch.rand(count, 3, device=device) - 1)[shared]
        is_swapped = stratified_uniforms(rows) <= self.config.swapped_captions
        layouts = None if batch.layouts is None else batch.layouts[shared]
        return DistillationInputs(
            GeneratorInputs(
                self.system.text_encoder(batch.tokens), noise, batch.boxes[shared], layout=layouts
            ),
            sources=torch.where(is_swapped, partners, rows),
            shifts=self._shift * spreads[:, :2],
            zooms=MOST_ZOOM ** spreads[:, 2:],
        )

    def forward(self, inputs: DistillationInputs) -> tuple[Tensor, Tensor]:
        """The pictures to edit, and what they should become."""
        generator, size = self.system.generator, self._editor.size
        drawn = generator.preview(inputs.for_generator)
        if drawn.shape[-1] < size:
            drawn = self.system(inputs.for_generator)
        drawn = drawn if drawn.shape[-1] == size else F.adaptive_avg_pool2d(drawn, size)
        targets = translated(drawn, inputs.shifts, inputs.zooms)
        return targets.index_select(0, inputs.sources).contiguous(memory_format=torch.channels_last), targets

    def losses(self, inputs: DistillationInputs, outputs: tuple[Tensor, Tensor]) -> Terms:
        return self._editor.losses(outputs[0], inputs.for_generator.text, outputs[1])
