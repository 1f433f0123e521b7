"""What a GAN phase asks of its generator in one micro-batch, and what it gets."""

from typing import NamedTuple

from torch import Tensor

from raygan.networks.cues import Noise, Photo
from raygan.networks.text_encoder import Text
from raygan.objectives.base import Terms


class Task(NamedTuple):
    # The captions to follow: each photo's own, or a swapped one. Contrastive learning has two such views.
    views: list[Text]
    text_classes: Tensor
    noise: Noise
    boxes: Tensor
    has_photo: Tensor
    pull: Tensor  # How strongly each sample is pulled toward its photo.
    reals: list[Tensor]  # One batch for each discriminator.
    own_text: Text
    wrong_text: Text
    has_wrong: Tensor
    interpolation: Tensor  # [batch, 1], from 0 to 1: where to blend the two views' features.


class Drawing(NamedTuple):
    fakes: list[Tensor]  # For each discriminator, one view's batch after another.
    photo: Photo
    terms: Terms  # The losses that were found while drawing.
    blends: list[Tensor]  # For each discriminator, pictures of blended captions, if there are any.
