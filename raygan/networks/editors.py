"""Editors: networks that change a photo by a caption, without the generator."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raygan.errors import RayganError
from raygan.networks.blocks import BlockOptions, conv_block, initialise_orthogonally
from raygan.networks.correctors import CorrectorConfig
from raygan.networks.decoder import WORD_SIZES, DecoderConfig, decoder_blocks, widths_by_size
from raygan.networks.inputs import GeneratorInputs
from raygan.networks.text_encoder import Text
from raygan.parts import Declaration, Part, Registry
from raygan.settings import ModelSettings, PartConfig, Settings

SMALLEST_SIZE = 8
SMALLEST_PHOTO = 2 * WORD_SIZES[0]  # Below this, no pixel would read the words.
# A pixel whose chance of changing is under CLOSED stays exactly. From OPEN on, it changes fully.
CLOSED, OPEN = 0.2, 0.5
# On pixels from -1 to 1. A smaller difference is not caused by the caption, and is not to be learned.
LEAST_CHANGE = 0.25
COLOUR_WEIGHT = 4
UNCHANGED_WEIGHT = 0.1  # The mask keeps these pixels, so their predicted colour matters little.


class Editor(Part, nn.Module):
    """Called with photos and a `Text`, it gives the edited images."""

    section = "model"
    Config: ClassVar[type[PartConfig]] = CorrectorConfig
    objective: ClassVar[str] = "distillation"
    edit_size: ClassVar[int | None] = None  # Of the photos that it is given, if not the generator's.
    recolours: ClassVar[bool] = False  # It needs the photo's subject, and a caption that names a colour.

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.config: Any = self.Config.of(settings)
        self.size = settings.image_size  # Of the pictures that `losses` gets.

    def size_for(self, vocabulary_size: int) -> None:
        """Called once it is built, for an editor that has weights for each word."""

    def read_vocabulary(self, words: Sequence[str]) -> None:
        """Called before training."""

    def edit(self, inputs: GeneratorInputs) -> Tensor:
        return self(inputs.photo.pixels, inputs.text)

    def retouch(self, pictures: Tensor, layouts: Tensor, tokens: Tensor) -> Tensor:
        """Called with each picture that a layout generator draws, to correct where it missed the caption."""
        return pictures

    def losses(self, sources: Tensor, text: Text, targets: Tensor) -> dict[str, Tensor]:
        """How far it is from turning `sources` into `targets`, which show the caption."""
        return {"edit": F.l1_loss(self(sources, text).float(), targets)}


EDITORS: Registry[type[Editor]] = Registry("editor", Editor)


class MaskedEdit(NamedTuple):
    images: Tensor
    colours: Tensor  # What each pixel becomes where the mask is open.
    mask_logits: Tensor  # [batch, 1, height, width]


@EDITORS.register("masked")
class MaskedEditor(Editor):
    """swift-1's: a U-Net that predicts which pixels the caption changes, and their new colours."""

    class Config(CorrectorConfig):
        editor_size: Literal[32, 64, 128, 256] | None = None

    @classmethod
    def declare(cls, settings: Settings) -> Iterator[Declaration]:
        yield from super().declare(settings)
        yield "model.generator", DecoderConfig
        if settings.model.generator.sizes[-1] < SMALLEST_PHOTO:
            raise RayganError(f"masked needs pictures of at least {SMALLEST_PHOTO} px.")

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        width, most = self.config.corrector_width, DecoderConfig.of(settings.generator).first_width
        self.size = min(self.size, self.config.editor_size or self.size)
        widths, options = widths_by_size(SMALLEST_SIZE, self.size, width, most), BlockOptions()
        self.first = conv_block(3, width, options)
        self.halvings = nn.ModuleList(
            conv_block(inputs, outputs, options, halving=True)
            for inputs, outputs in itertools.pairwise(reversed(widths.values()))
        )
        self.middle = conv_block(widths[SMALLEST_SIZE], widths[SMALLEST_SIZE], options)
        self.doublings = decoder_blocks(settings, widths)
        self.to_paint = nn.Conv2d(width, 3, 3, padding=1)
        self.to_mask = nn.Sequential(nn.Conv2d(width + 1, width, 1), nn.ReLU(), nn.Conv2d(width, 1, 1))
        initialise_orthogonally(self)

    def forward(self, photos: Tensor, text: Text) -> Tensor:
        if photos.shape[-1] == self.size:
            return self.predict(photos, text).images
        small = F.adaptive_avg_pool2d(photos, self.size)
        change = self.predict(small, text).images - small
        return photos + F.interpolate(change, photos.shape[-1], mode="bilinear")

    def losses(self, sources: Tensor, text: Text, targets: Tensor) -> dict[str, Tensor]:
        edit = self.predict(sources, text)
        has_changed = ((targets - sources).abs().amax(1, keepdim=True) > LEAST_CHANGE).float()
        errors = (edit.colours - targets).abs() * (has_changed + UNCHANGED_WEIGHT)
        return {
            "mask": F.binary_cross_entropy_with_logits(edit.mask_logits, has_changed),
            "paint": COLOUR_WEIGHT * errors.mean(),
        }

    def predict(self, photos: Tensor, text: Text) -> MaskedEdit:
        seen = [self.first(photos)]
        for halving in self.halvings:
            seen.append(halving(seen[-1]))
        features = self.middle(seen.pop())
        for block in self.doublings:
            features = block(features, text) + seen.pop()
        colours = self.to_paint(features).float()
        difference = (colours.detach() - photos).abs().amax(1, keepdim=True)
        mask_logits = self.to_mask(torch.cat([features, difference], dim=1)).float()
        mask = ((mask_logits.detach().sigmoid() - CLOSED) / (OPEN - CLOSED)).clamp(0, 1)
        return MaskedEdit(photos.lerp(colours, mask), colours, mask_logits)
