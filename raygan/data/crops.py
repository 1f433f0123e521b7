"""The papers' view of a photo: resized, cropped to a square at random, and flipped at random."""

import io

import numpy as np
from PIL import Image

from raygan.data.records import Box

WHOLE_IMAGE = (0.0, 0.0, 1.0, 1.0)
_SMALLEST_BOX = 1 / 64


class RandomCrop:
    def __init__(self, content: bytes, size: int, zoom: float, random: np.random.Generator) -> None:
        """The short side becomes `zoom` times `size`. Only the pixels that are kept get resampled."""
        photo, short_side = Image.open(io.BytesIO(content)), int(size * zoom)
        self._stored_size = photo.size
        photo.draft("RGB", (short_side, short_side))  # A JPEG decodes faster at a half or a quarter.
        scale = min(photo.size) / short_side
        corner = [random.integers(int(side / scale + 1e-6) - size + 1) for side in photo.size]
        # Left, top, right and bottom, as shares of the photo's sides.
        self._window = np.minimum(np.add(corner * 2, (0, 0, size, size)) * scale / (photo.size * 2), 1)
        self._size, self._flipped = size, random.random() < 0.5
        self.photo = self._cut(photo, Image.Resampling.BILINEAR)

    def mask(self, content: bytes) -> Image.Image:
        return self._cut(Image.open(io.BytesIO(content)), Image.Resampling.NEAREST)

    def box(self, stored: Box | None) -> Box:
        """What is left of a box in the stored photo's pixels, as shares of the crop's side."""
        if stored is None:
            return WHOLE_IMAGE
        start, extent = self._window[:2], self._window[2:] - self._window[:2]
        corners = (np.cumsum([stored[:2], stored[2:]], axis=0) / self._stored_size - start) / extent
        left, top = corners[0].clip(0, 1 - _SMALLEST_BOX).tolist()
        width, height = (corners[1].clip(0, 1) - (left, top)).clip(_SMALLEST_BOX).tolist()
        return (1 - left - width if self._flipped else left, top, width, height)

    def _cut(self, image: Image.Image, resampling: Image.Resampling) -> Image.Image:
        left, top, right, bottom = self._window * (image.size * 2)
        crop = image.resize((self._size, self._size), resampling, (left, top, right, bottom))
        return crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if self._flipped else crop
