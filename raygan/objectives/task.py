"""What a GAN phase asks of its generator in one micro-batch, and what it gets."""

from typing import NamedTuple

from torch import Tensor

from raygan.networks.cues import Noise, Photo
from raygan.networks.text_encoder import Text
from raygan.objectives.base import Terms

Sight = Tensor | list[Tensor]  # Images, or their feature pyramid.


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
    shifts: Tensor  # [batch, 2]: how far each sample is moved before it is judged, as shares of the side.


class Shown(NamedTuple):
    """What one discriminator is given."""

    reals: Sight
    fakes: Sight
    blends: Sight | None = None  # Pictures of blended captions.


class Drawing(NamedTuple):
    fakes: list[Tensor]  # For each discriminator, one view's batch after another.
    photo: Photo
    terms: Terms  # The losses that were found while drawing.
    shown: list[Shown]  # For each discriminator.
