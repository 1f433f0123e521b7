"""Oklab (Ottosson, 2020): a lightness from 0 to 1, and two axes of colour in which hues are even."""

import numpy as np
import torch
from torch import Tensor

_GAMMA = 2.2
_TO_CONES = np.array(
    [[0.4122215, 0.5363325, 0.0514460], [0.2119035, 0.6806995, 0.1073970], [0.0883025, 0.2817188, 0.6299787]]
)
_TO_LAB = np.array(
    [
        [0.2104543, 0.7936178, -0.0040720],
        [1.9779985, -2.4285922, 0.4505937],
        [0.0259040, 0.7827718, -0.8086758],
    ]
)


def to_oklab(images: Tensor) -> Tensor:
    """From [batch, 3, ...] values from -1 to 1."""
    light = ((images + 1) / 2).clamp(min=0) ** _GAMMA
    return _mixed(_TO_LAB, _mixed(_TO_CONES, light) ** (1 / 3))


def from_oklab(colours: Tensor) -> Tensor:
    light = _mixed(np.linalg.inv(_TO_CONES), _mixed(np.linalg.inv(_TO_LAB), colours) ** 3)
    return 2 * light.clamp(0, 1) ** (1 / _GAMMA) - 1


def _mixed(matrix: np.ndarray, channels: Tensor) -> Tensor:
    # Filled in on the device, since a copy from the host would make a GPU wait.
    weights = torch.stack([channels.new_full((), value) for value in matrix.ravel().tolist()]).view(3, 3)
    return (weights @ channels.flatten(2)).unflatten(2, channels.shape[2:])
