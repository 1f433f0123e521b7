"""The DAMSM loss of AttnGAN, for all pairs of a batch at once. Equations are that paper's."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor

from raygan.precision import full_precision
from raygan.settings import PartConfig

_EPSILON = 1e-8


class Gammas(PartConfig):
    gamma1: PositiveFloat = 4
    gamma2: PositiveFloat = 5
    gamma3: PositiveFloat = 10


class DamsmTerms(NamedTuple):
    word_image_to_text: Tensor
    word_text_to_image: Tensor
    sentence_image_to_text: Tensor
    sentence_text_to_image: Tensor


def damsm_loss(
    regions: Tensor,
    vector: Tensor,
    words: Tensor,
    sentence: Tensor,
    mask: Tensor,
    classes: Tensor,
    gammas: Gammas,
) -> DamsmTerms:
    """Image i belongs to caption i. Other pairs of the same class count as neither right nor wrong."""
    with full_precision(regions):
        by_words = word_scores(regions.float(), words, mask, gammas)
        by_sentence = gammas.gamma3 * F.normalize(vector.float(), dim=1) @ F.normalize(sentence, dim=1).T
        return DamsmTerms(*_both_ways(by_words, classes), *_both_ways(by_sentence, classes))


def word_scores(regions: Tensor, words: Tensor, mask: Tensor, gammas: Gammas) -> Tensor:
    """The score of every image with every caption, as [images, captions]."""
    regions = regions.flatten(2)
    padding = ~mask
    # [images, captions, words, regions]
    products = (words.flatten(0, 1) @ regions).unflatten(1, mask.shape)  # (7)
    over_words = products.masked_fill(padding[..., None], -torch.inf).softmax(2)  # (8)
    attention = (gammas.gamma1 * over_words).softmax(3)  # (9)
    contexts = (attention.flatten(1, 2) @ regions.mT).unflatten(1, mask.shape)
    norms = torch.linalg.vector_norm(contexts, dim=3) * torch.linalg.vector_norm(words, dim=2)
    cosines = (contexts * words).sum(3) / norms.clamp(min=_EPSILON)
    return gammas.gamma3 * (gammas.gamma2 * cosines).masked_fill(padding, -torch.inf).logsumexp(2)  # (10)


def _both_ways(scores: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    targets = torch.arange(len(classes), device=classes.device)
    left_out = (classes[:, None] == classes) & (targets[:, None] != targets)
    scores = scores.masked_fill(left_out, -torch.inf)
    return F.cross_entropy(scores, targets), F.cross_entropy(scores.T, targets)
