"""Leaving mixed precision, for the parts that bfloat16 would hurt."""

import torch


def full_precision(tensor: torch.Tensor) -> torch.autocast:
    """A context that turns autocast off on the tensor's device."""
    return torch.autocast("cuda" if tensor.is_cuda else "cpu", enabled=False)
