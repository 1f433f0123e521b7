"""Editing at the photo's own size: edit a shrunken copy, then add the enlarged difference."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raygan.data.photos import on_white


class Canvas:
    """An RGB or RGBA photo, and the square copy of it that a model of this size edits."""

    def __init__(self, photo: Image.Image, size: int) -> None:
        self._photo = photo
        width, height = (max(1, round(side * size / max(photo.size))) for side in photo.size)
        left, top = (size - width) // 2, (size - height) // 2
        self._window = np.s_[top : top + height, left : left + width]
        shrunken = np.asarray(on_white(photo).resize((width, height), Image.Resampling.BILINEAR))
        # Mirrored margins make it square without squeezing it or cutting anything off.
        margins = ((top, size - height - top), (left, size - width - left), (0, 0))
        self.square: NDArray[np.uint8] = np.pad(shrunken, margins, mode="symmetric")

    def with_edit(self, edited: NDArray[np.uint8]) -> Image.Image:
        """The photo, changed as its square copy was."""
        photo, difference = self._photo, (edited.astype(np.float32) - self.square)[self._window]
        pixels = np.array(photo)
        for channel in range(3):
            change = Image.fromarray(np.ascontiguousarray(difference[..., channel]))
            enlarged = np.array(change.resize(photo.size, Image.Resampling.BICUBIC))
            enlarged += pixels[..., channel]
            pixels[..., channel] = enlarged.round(out=enlarged).clip(0, 255, out=enlarged)
        result = Image.fromarray(pixels)
        if photo.info.get("icc_profile", b"")[16:20] == b"RGB ":  # A grey or CMYK profile no longer applies.
            result.info["icc_profile"] = photo.info["icc_profile"]
        return result
