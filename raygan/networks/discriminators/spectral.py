"""Spectral normalisation of conv kernels.

Torch's own copies a channels-last kernel twice in each pass, and iterates in each pass too.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parametrize

from raygan.precision import full_precision

FIRST_ITERATIONS = 15


class SpectralNorm(nn.Module):
    """Divides a kernel by its largest singular value, as the vectors `left` and `right` estimate it."""

    left: Tensor
    right: Tensor

    def __init__(self, kernel: Tensor) -> None:
        super().__init__()
        self.register_buffer("left", kernel.new_empty(len(kernel)))
        self.register_buffer("right", torch.randn(kernel[0].numel()))
        for _ in range(FIRST_ITERATIONS):
            self.iterate(kernel)

    @torch.no_grad()
    def iterate(self, kernel: Tensor) -> None:
        matrix = _as_matrix(kernel)
        F.normalize(matrix @ self.right, dim=0, out=self.left)
        F.normalize(self.left @ matrix, dim=0, out=self.right)

    def forward(self, kernel: Tensor) -> Tensor:
        with full_precision(kernel):
            return kernel * (self.left @ (_as_matrix(kernel) @ self.right)).reciprocal()


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.movedim(1, -1).flatten(1)


def normalise_spectrally(conv: nn.Conv2d) -> None:
    parametrize.register_parametrization(conv, "weight", SpectralNorm(conv.weight))


def advance_spectral_norms(network: nn.Module) -> None:
    """One power iteration. Once a step, not once a pass, so that micro-batches all see the same weights."""
    for module in network.modules():
        if isinstance(module, parametrize.ParametrizationList) and isinstance(module[0], SpectralNorm):
            module[0].iterate(module.get_parameter("original"))
