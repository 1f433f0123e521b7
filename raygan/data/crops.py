"""The papers' augmentation: resize, random square crop and random horizontal flip."""

import io
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from raygan.data.records import Box

WHOLE_IMAGE = (0.0, 0.0, 1.0, 1.0)
_SMALLEST_BOX = 1 / 64


class Decoded(NamedTuple):
    """A stored photo, with no more pixels than crops of one size need."""

    photo: Image.Image
    stored_size: tuple[int, int]
    size: int
    short_side: int

    @classmethod
    def of(cls, content: bytes, size: int, zoom: float) -> Self:
        """Before the crop, the short side becomes `zoom` times `size`."""
        photo, short_side = Image.open(io.BytesIO(content)), int(size * zoom)
        stored_size = photo.size
        photo.draft("RGB", (short_side, short_side))  # A JPEG decodes faster at a half or a quarter.
        return cls(photo.copy(), stored_size, size, short_side)


class Crop:
    def __init__(self, decoded: Decoded, place: Sequence[float] = (0.5, 0.5), flipped: bool = False) -> None:
        """`place` is how far across and down it lies, from 0 to 1. Only kept pixels get resampled."""
        photo, self._stored_size, size, short_side = decoded
        scale = min(photo.size) / short_side
        sides = zip(place, photo.size, strict=True)
        left, top = (int(share * (int(side / scale + 1e-6) - size + 1)) for share, side in sides)
        edges = zip((left, top, left + size, top + size), photo.size * 2, strict=True)
        # Left, top, right and bottom, as fractions of the photo's sides.
        self._window = [min(edge * scale / side, 1) for edge, side in edges]
        self._flipped = flipped
        x0, y0, x1, y1 = (edge * side for edge, side in zip(self._window, photo.size * 2, strict=True))
        crop = photo.resize((size, size), Image.Resampling.BILINEAR, (x0, y0, x1, y1))
        self.photo = crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if self._flipped else crop

    @classmethod
    def random(cls, decoded: Decoded, random: np.random.Generator) -> Self:
        return cls(decoded, (random.random(), random.random()), random.random() < 0.5)

    def box(self, stored: Box | None) -> Box:
        """Maps a box from the stored photo's pixels to fractions of the crop's side, clipped to the crop."""
        if stored is None:
            return WHOLE_IMAGE
        (left, width), (top, height) = (self._span(axis, stored[axis], stored[axis + 2]) for axis in (0, 1))
        return (1 - left - width if self._flipped else left, top, width, height)

    def _span(self, axis: int, start: float, length: float) -> tuple[float, float]:
        near, far = self._window[axis::2]
        first, last = (
            (edge / self._stored_size[axis] - near) / (far - near) for edge in (start, start + length)
        )
        first = min(max(first, 0), 1 - _SMALLEST_BOX)
        return first, max(min(last, 1) - first, _SMALLEST_BOX)
