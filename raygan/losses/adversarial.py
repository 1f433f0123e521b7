"""The matching-aware GAN loss, on logits, so that a sure discriminator still gives gradients."""

import torch
import torch.nn.functional as F
from torch import Tensor


def other_class(classes: Tensor) -> tuple[Tensor, Tensor]:
    """For each sample, the next one in the batch of another class, and whether there is one."""
    rows = torch.arange(len(classes), device=classes.device)
    following = (rows[:, None] + rows) % len(classes)
    differs = classes[following] != classes[:, None]
    return (rows + differs.int().argmax(1)) % len(classes), differs.any(1)


def discriminator_loss(
    real: Tensor, real_matching: Tensor, fake: Tensor, fake_matching: Tensor, wrong: Tensor, has_wrong: Tensor
) -> Tensor:
    """The public DM-GAN's weighing of the two kinds of real logit against the three kinds of false one."""
    wrong_term = (F.softplus(wrong) * has_wrong).sum() / has_wrong.sum().clamp(min=1)
    real_terms = F.softplus(-real).mean() + F.softplus(-real_matching).mean()
    return real_terms / 2 + (F.softplus(fake).mean() + F.softplus(fake_matching).mean() + wrong_term) / 3


def generator_loss(fake: Tensor, fake_matching: Tensor) -> Tensor:
    return F.softplus(-fake).mean() + F.softplus(-fake_matching).mean()
