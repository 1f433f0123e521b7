"""Editing at the photo's own size: edit a shrunken copy, then add the enlarged difference."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raygan.data.depth import DeepImage, samples_of
from raygan.data.photos import on_white, upright
from raygan.errors import RayganError
from raygan.inference.enlarging import strips
from raygan.inference.framing import Finder, find_subject, squeezed
from raygan.inference.requests import PictureRequest

MAX_STRENGTH = 2
NO_SUBJECT = (
    "No subject like those that the model was trained on was found in the photo, so nothing was changed. "
    "To edit it anyway, mark a region with a mask."
)
_WHITE = 255
_SLOPE_DAMPING = 200  # A variance, in levels of 255. Where the photo varies less, it has no edge.


class Canvas:
    """An RGB or RGBA photo, and the shrunken square copy of it that the model edits."""

    def __init__(
        self,
        photo: Image.Image,
        size: int,
        strength: float = 1,
        mask: NDArray[np.uint8] | None = None,
        finder: Finder | None = None,
    ) -> None:
        """The change is scaled by `strength` and by the `mask`, where 0 keeps a pixel and 255 changes it.

        With a `finder`, the square shows only the window around the subject.
        """
        if not 0 <= strength <= MAX_STRENGTH:
            raise RayganError(f"The strength is {strength}; it must be from 0 to {MAX_STRENGTH}.")
        if mask is not None and mask.shape[::-1] != photo.size:
            raise RayganError(
                f"The mask is {mask.shape[1]}x{mask.shape[0]}, and the photo {photo.width}x{photo.height}. "
                "Give a mask of the photo's size."
            )
        self._photo, self._mask = photo, mask
        self._scale = strength if mask is None else strength / _WHITE
        opaque = on_white(photo)
        self._subject = (
            find_subject(opaque, finder, None if mask is None else Image.fromarray(mask).getbbox())
            if finder
            else None
        )
        self.lacks_subject = finder is not None and self._subject is None
        self._window = self._subject.window if self._subject else (0, 0, *photo.size)
        if self._subject is None:
            self.square, self._filled = _padded(opaque, size)
        else:
            self.square, self._filled = squeezed(opaque, self._window, size), np.s_[:, :]

    def fill(self, request: PictureRequest) -> PictureRequest:
        return request._replace(photo=self.square, subject=self._subject.patches if self._subject else None)

    def is_unchanged_by(self, edited: NDArray[np.uint8]) -> bool:
        """Within the mask. Only for a photo with a subject."""
        changed = (edited != self.square).any(2)
        if self._mask is not None:
            changed &= squeezed(Image.fromarray(self._mask), self._window, len(changed)) > 0
        return not changed.any()

    def with_edit(self, edited: NDArray[np.uint8]) -> Image.Image:
        """The full-size photo, plus the enlarged difference between `edited` and the square copy."""
        photo, difference = self._photo, (edited.astype(np.float32) - self.square)[self._filled]
        samples = samples_of(photo)
        pixels = np.array(photo if samples is None else samples)
        white = np.iinfo(pixels.dtype).max
        (left, top, right, bottom), levels = self._window, white // _WHITE
        window, size = np.s_[top:bottom, left:right], (right - left, bottom - top)
        changes = np.multiply(difference, self._scale * levels, dtype=np.float32)
        follows_edges = self._subject is not None and max(size) > len(self.square)
        if follows_edges:  # As in a guided filter, so that the enlarged change leaves no halo.
            slopes = _slopes(self.square.astype(np.float32), changes)
            changes, slopes = changes - slopes * self.square, slopes / levels
        for strip in strips(len(changes), size):
            if not changes[strip.sources].any():
                continue
            own, enlarged = pixels[window][strip.rows, :, :3], strip.enlarged(changes)
            if follows_edges:
                enlarged += strip.enlarged(slopes) * own
            if self._mask is not None:
                enlarged *= self._mask[window][strip.rows, :, None]
            enlarged += own
            own[:] = enlarged.round(out=enlarged).clip(0, white, out=enlarged)
        return with_profile_of(photo, Image.fromarray(pixels) if samples is None else DeepImage.of(pixels))


def _padded(photo: Image.Image, size: int) -> tuple[NDArray[np.uint8], tuple[slice, slice]]:
    """Mirrored margins make it square without squeezing it or cutting anything off. Also says where it is."""
    width, height = (max(1, round(side * size / max(photo.size))) for side in photo.size)
    left, top = (size - width) // 2, (size - height) // 2
    shrunken = np.asarray(photo.resize((width, height), Image.Resampling.BILINEAR))
    margins = ((top, size - height - top), (left, size - width - left), (0, 0))
    return np.pad(shrunken, margins, mode="symmetric"), np.s_[top : top + height, left : left + width]


def _slopes(photo: NDArray[np.float32], changes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Of the change against the photo, over each pixel's neighbours."""

    def mean(values: NDArray[np.float32]) -> NDArray[np.float32]:
        padded = np.pad(values, ((1, 1), (1, 1), (0, 0)), mode="edge")
        rows = padded[:-2] + padded[1:-1] + padded[2:]
        return (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 9

    average = mean(photo)
    return (mean(photo * changes) - average * mean(changes)) / (mean(photo**2) - average**2 + _SLOPE_DAMPING)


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
