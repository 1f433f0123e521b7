"""Between bytes, as pictures hold them, and the networks' range of -1 to 1."""

import torch
from torch import Tensor


def to_images(pixels: Tensor) -> Tensor:
    """[batch, height, width, 3] bytes to [batch, 3, height, width] floats."""
    return pixels.permute(0, 3, 1, 2) / 127.5 - 1


def to_pixels(images: Tensor) -> Tensor:
    return ((images.float() + 1) * 127.5).round().clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1)
