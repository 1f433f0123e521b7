"""Joining a vector, such as a sentence, to every pixel of a feature map."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class JoiningConv(nn.Conv2d):
    """A conv over features joined with a tiled vector.

    The conv is linear, so the features' share is computed once for any number of vectors, and a
    vector's share is a bias that differs only where the kernel overhangs the edge.
    """

    def __init__(self, channels: int, vector: int, outputs: int, kernel: int = 3, bias: bool = True) -> None:
        super().__init__(channels + vector, outputs, kernel, padding=kernel // 2, bias=bias)

    def forward(self, features: Tensor, vectors: Tensor, rows: Tensor | None = None) -> Tensor:  # type: ignore[override]
        """The conv of `features[rows[i]]` joined with `vectors[i]`, for each i."""
        size, kernel = features.shape[2:], self.kernel_size[0]
        on_features, on_vector = self.weight.split([features.shape[1], vectors.shape[1]], dim=1)
        taps = torch.einsum("bv,ovt->bto", vectors, on_vector.flatten(2))
        taps_inside = F.unfold(features.new_ones(1, 1, *size), kernel, padding=kernel // 2)[0]
        bias = (taps_inside.T @ taps).unflatten(1, size).permute(0, 3, 1, 2)
        shared = F.conv2d(features, on_features, self.bias, padding=kernel // 2)
        return (shared if rows is None else rows_of(shared, rows)) + bias


def rows_of(features: Tensor, rows: Tensor) -> Tensor:
    """`features[rows]`, still channels-last."""
    return features.permute(0, 2, 3, 1).index_select(0, rows).permute(0, 3, 1, 2)
