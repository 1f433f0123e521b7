"""Editing at the photo's own size: edit a shrunken copy, then add the enlarged difference."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raygan.data.depth import DeepImage, samples_of
from raygan.data.photos import on_white, upright
from raygan.errors import RayganError

MAX_STRENGTH = 2
_WHITE = 255
_STRIP_PIXELS = 200_000


class Canvas:
    """An RGB or RGBA photo, and the shrunken square copy of it that the model edits."""

    def __init__(
        self, photo: Image.Image, size: int, strength: float = 1, mask: NDArray[np.uint8] | None = None
    ) -> None:
        """The change is scaled by `strength` and by the `mask`, where 0 keeps a pixel and 255 changes it."""
        if not 0 <= strength <= MAX_STRENGTH:
            raise RayganError(f"The strength is {strength}; it must be from 0 to {MAX_STRENGTH}.")
        if mask is not None and mask.shape[::-1] != photo.size:
            raise RayganError(
                f"The mask is {mask.shape[1]}x{mask.shape[0]}, and the photo {photo.width}x{photo.height}. "
                "Give a mask of the photo's size."
            )
        self._photo, self._mask = photo, mask
        self._scale = strength if mask is None else strength / _WHITE
        width, height = (max(1, round(side * size / max(photo.size))) for side in photo.size)
        left, top = (size - width) // 2, (size - height) // 2
        self._window = np.s_[top : top + height, left : left + width]
        shrunken = np.asarray(on_white(photo).resize((width, height), Image.Resampling.BILINEAR))
        # Mirrored margins make it square without squeezing it or cutting anything off.
        margins = ((top, size - height - top), (left, size - width - left), (0, 0))
        self.square: NDArray[np.uint8] = np.pad(shrunken, margins, mode="symmetric")

    def with_edit(self, edited: NDArray[np.uint8]) -> Image.Image:
        """The full-size photo, plus the enlarged difference between `edited` and the square copy."""
        photo, difference = self._photo, (edited.astype(np.float32) - self.square)[self._window]
        samples = samples_of(photo)
        pixels = np.array(photo if samples is None else samples)
        white = np.iinfo(pixels.dtype).max
        scale = self._scale * (white // _WHITE)
        changes = np.multiply(difference, scale, dtype=np.float32)
        for channel in range(3):
            for rows, enlarged in _enlarged_strips(changes[..., channel], photo.size):
                if self._mask is not None:
                    enlarged *= self._mask[rows]
                enlarged += pixels[rows, :, channel]
                pixels[rows, :, channel] = enlarged.round(out=enlarged).clip(0, white, out=enlarged)
        return with_profile_of(photo, Image.fromarray(pixels) if samples is None else DeepImage.of(pixels))


def _enlarged_strips(
    values: NDArray[np.float32], size: tuple[int, int]
) -> Iterator[tuple[slice, NDArray[np.float32]]]:
    """A bicubic enlargement, in strips that fit the CPU's cache."""
    small, (width, height) = Image.fromarray(values), size
    step = max(1, _STRIP_PIXELS // width)
    for top in range(0, height, step):
        bottom = min(top + step, height)
        box = (0, top * small.height / height, small.width, bottom * small.height / height)
        yield slice(top, bottom), np.array(small.resize((width, bottom - top), Image.Resampling.BICUBIC, box))


def with_profile_of(photo: Image.Image, picture: Image.Image) -> Image.Image:
    """The RGB `picture`, with no metadata but the photo's colour profile, unless that is grey or CMYK."""
    profile = photo.info.get("icc_profile") or b""
    picture.info = {"icc_profile": profile} if profile[16:20] == b"RGB " else {}
    return picture


def read_mask(picture: Image.Image) -> NDArray[np.uint8]:
    """White may change and black may not."""
    picture = upright(picture)
    if picture.mode == "RGBA" and np.asarray(picture.getchannel("A")).min() < _WHITE:
        raise RayganError(
            "The mask has transparency, which could mark either what changes or what stays. "
            "Save it as white on black: white may change."
        )
    mask = np.asarray(picture.convert("L"))
    if mask.max() <= _WHITE // 2:
        raise RayganError("The mask has no white, so little would change. Paint in white what may change.")
    return mask


def read_openai_mask(picture: Image.Image) -> NDArray[np.uint8]:
    """What is transparent may change. A mask with no alpha channel, or white on black, is as in Python."""
    picture = upright(picture)
    if picture.mode == "RGBA":
        alpha = np.asarray(picture.getchannel("A"))
        if alpha.min() < _WHITE or not _is_white_on_black(np.asarray(picture)[..., :3]):
            return _WHITE - alpha
    return read_mask(picture)


def _is_white_on_black(pixels: NDArray[np.uint8]) -> bool:
    """Painting programs often save such a mask with an alpha channel that is opaque."""
    return bool(pixels.min() == 0 and pixels.max() > _WHITE // 2 and (pixels == pixels[..., :1]).all())
