"""Training the recolouring editor on real photos: clustering their parts, and regressing their colours."""

from typing import NamedTuple, cast

from torch import Tensor

from raygan.data.batches import Batch
from raygan.data.layouts import SIDE, mask_and_parts
from raygan.data.pixels import to_images
from raygan.networks.oklab import to_oklab
from raygan.networks.recolouring import RecolouringEditor, centred
from raygan.networks.system import System, has_editor
from raygan.objectives.base import OBJECTIVES, Objective, Terms
from raygan.precision import full_precision
from raygan.settings import Settings

LIGHTNESS_WEIGHT, CHROMA_WEIGHT = 9, 144  # About the inverses of their variances.
RIDGE = 1.5e-4  # Or a rare noun would learn its few photos.


class PartInputs(NamedTuple):
    tokens: Tensor
    parts: Tensor
    mask: Tensor
    colours: Tensor  # [batch, 3, patches]
    weights: Tensor  # [batch, patches]: the subject's.


@OBJECTIVES.register("part-colours")
class PartColours(Objective[PartInputs, tuple[Tensor, Tensor]]):
    trains = ("editor",)
    image_size = SIDE

    def __init__(self, system: System, settings: Settings, phase: str) -> None:
        super().__init__(system, settings, phase)
        self._editor = cast(RecolouringEditor, system.editor)

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return has_editor(settings.model)

    def prepare(self, batch: Batch) -> PartInputs:
        assert batch.layouts is not None
        with full_precision(batch.layouts):
            colours = centred(to_oklab(to_images(batch.pixels).flatten(2)), 1)
        mask, parts = mask_and_parts(batch.layouts)
        weights = mask.square().flatten(1)
        return PartInputs(batch.tokens, parts, mask, colours, weights / (weights.mean() + 1e-6))

    def forward(self, inputs: PartInputs) -> tuple[Tensor, Tensor]:
        """The clusters learn from the parts alone. Otherwise they would learn to tell colours apart."""
        with full_precision(inputs.parts):
            logits = self._editor.cluster_logits(inputs.parts, inputs.mask)
            return logits, self._editor.cluster_colours(inputs.tokens) @ logits.detach().softmax(1)

    def losses(self, inputs: PartInputs, outputs: tuple[Tensor, Tensor]) -> Terms:
        logits, errors = outputs[0], (outputs[1] - inputs.colours).square()
        errors = LIGHTNESS_WEIGHT * errors[:, 0] + CHROMA_WEIGHT * errors[:, 1:].sum(1)
        return {
            "clusters": -(logits.logsumexp(1) * inputs.weights).mean(),
            "colours": (errors * inputs.weights).mean() + RIDGE * self._editor.coefficients.square().sum(),
        }
