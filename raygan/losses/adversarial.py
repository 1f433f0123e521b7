"""The matching-aware GAN loss, from each sample's cost of being called real or false."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

UPPER_MARGIN, LOWER_MARGIN, ABSENT_WEIGHT = 0.8, 0.2, 0.5


def other_class(classes: Tensor) -> tuple[Tensor, Tensor]:
    """For each sample, the next one in the batch of another class, and whether there is one."""
    rows = torch.arange(len(classes), device=classes.device)
    following = (rows[:, None] + rows) % len(classes)
    differs = classes[following] != classes[:, None]
    return (rows + differs.int().argmax(1)) % len(classes), differs.any(1)


def logistic_cost(logits: Tensor, real: bool) -> Tensor:
    """Cross-entropy on logits, so that a sure discriminator still gives gradients."""
    return F.softplus(-logits.float() if real else logits.float())


def margin_cost(lengths: Tensor, real: bool) -> Tensor:
    """The capsule paper's loss on the lengths of the real capsule and the false one, [batch, 2]."""
    present, absent = lengths.unbind(1) if real else lengths.flip(1).unbind(1)
    return (UPPER_MARGIN - present).relu().square() + ABSENT_WEIGHT * (absent - LOWER_MARGIN).relu().square()


def discriminator_loss(
    real: Sequence[Tensor], fake: Sequence[Tensor], wrong: Tensor, has_wrong: Tensor
) -> Tensor:
    """The mean over the kinds of real cost plus that over the false kinds, as the public codes have it."""
    wrong_term = (wrong * has_wrong).sum() / has_wrong.sum().clamp(min=1)
    false_terms = [*(costs.mean() for costs in fake), wrong_term]
    return torch.stack([costs.mean() for costs in real]).mean() + torch.stack(false_terms).mean()
