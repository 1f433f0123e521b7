"""Muon (Jordan and others, 2024): momentum whose update is orthogonalised for each weight matrix.

Torch's own takes no conv kernels, and always works in bfloat16, which many CPUs only emulate.
"""

import math

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
WEIGHT_DECAY = 0.1  # Updates never shrink, so without it the weights of a long run would grow for ever.
LEAST_SIDE = 32  # Narrower layers are a network's inputs and outputs, for which Adam is better.
ADAM_RMS = 0.2  # Updates get the size that Adam's usually have, so that the two rates compare.
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 5


def hidden_matrices(networks: nn.Module) -> set[Tensor]:
    kinds = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.ConvTranspose2d)
    weights = (module.weight for module in networks.modules() if isinstance(module, kinds))
    return {weight for weight in weights if min(len(weight), weight[0].numel()) >= LEAST_SIDE}


def orthogonalised(matrix: Tensor) -> Tensor:
    """With its singular values brought near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    first, third, fifth = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=third, alpha=fifth), matrix, beta=first)
    return matrix


class Muon:
    def __init__(self, weights: dict[str, nn.Parameter], dtype: torch.dtype) -> None:
        self._weights, self._dtype = weights, dtype
        self.momenta = {name: torch.zeros_like(weight) for name, weight in weights.items()}

    @torch.no_grad()
    def step(self, learning_rate: Tensor) -> None:
        kept = 1 - WEIGHT_DECAY * learning_rate
        for name, weight in self._weights.items():
            if weight.grad is not None:
                nesterov = weight.grad.lerp(self.momenta[name].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
                rows = nesterov.movedim(1, -1)  # A channels-last kernel then flattens without a copy.
                update = orthogonalised(rows.flatten(1).to(self._dtype))
                size = ADAM_RMS * math.sqrt(max(update.shape))
                weight.mul_(kept).movedim(1, -1).addcmul_(
                    update.reshape(rows.shape), learning_rate, value=-size
                )
