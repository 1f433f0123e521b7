"""Editing at the photo's own size: edit a shrunken copy, then add the enlarged difference."""

from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from raygan.data.photos import on_white
from raygan.data.pixels import to_images


def edit_at_full_size(photo: Image.Image, size: int, edit: Callable[[Tensor], Tensor]) -> Image.Image:
    """`photo` is RGB or RGBA, and `edit` maps a [1, 3, size, size] image to another."""
    width, height = (max(1, round(side * size / max(photo.size))) for side in photo.size)
    left, top = (size - width) // 2, (size - height) // 2
    shrunken = np.asarray(on_white(photo).resize((width, height), Image.Resampling.BILINEAR))
    # Mirrored margins make it square without squeezing it or cutting anything off.
    margins = ((top, size - height - top), (left, size - width - left), (0, 0))
    before = to_images(torch.from_numpy(np.pad(shrunken, margins, mode="symmetric"))[None])
    difference = 127.5 * (edit(before) - before)[0, :, top : top + height, left : left + width]

    pixels = np.array(photo)
    for channel, change in enumerate(difference.contiguous().numpy()):
        enlarged = np.asarray(Image.fromarray(change).resize(photo.size, Image.Resampling.BICUBIC))
        pixels[..., channel] = (pixels[..., channel] + enlarged).round().clip(0, 255)
    edited = Image.fromarray(pixels)
    if photo.info.get("icc_profile", b"")[16:20] == b"RGB ":  # A grey or CMYK profile no longer applies.
        edited.info["icc_profile"] = photo.info["icc_profile"]
    return edited
