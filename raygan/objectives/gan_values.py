"""The tensors that one micro-batch of a GAN phase passes around."""

from typing import NamedTuple

from torch import Tensor

from raygan.networks.conditioning import Gaussian
from raygan.networks.inputs import GeneratorInputs, Noise, Photo
from raygan.networks.text_encoder import Text

# The real and the fake inputs of one discriminator: images, or frozen features of them.
DiscriminatorInputs = tuple[Tensor | list[Tensor], Tensor | list[Tensor]]


class GanInputs(NamedTuple):
    # The captions to follow: each photo's own, or a swapped one. Contrastive learning has two such views.
    views: list[Text]
    text_classes: Tensor  # [batch]: the class that each of those captions describes.
    noise: Noise
    boxes: Tensor
    has_photo: Tensor  # [batch], false where photo dropout hides the photo.
    sample_weights: Tensor  # [batch], for the losses that compare a picture with its photo.
    reals: list[Tensor]  # The photos at each stage's size.
    own_text: Text
    wrong_text: Text  # Another class's caption,
    has_wrong: Tensor  # if the batch has another class.
    interpolation: Tensor  # [batch, 1], from 0 to 1: where to blend the two views' features.
    shifts: Tensor  # [batch, 2]: the translation augmentation, as fractions of the side.
    layouts: Tensor | None = None
    corners: Tensor | None = None  # [batch, 2]: where a crop starts, as fractions of the side.

    def for_generator(self, text: Text, photo: Photo) -> GeneratorInputs:
        return GeneratorInputs(text, self.noise, self.boxes, photo, self.layouts, self.corners)


class Generated(NamedTuple):
    images: list[Tensor]  # At each stage's size.
    condition: Gaussian | None
    uncorrected: Tensor | None = None


class GanOutputs(NamedTuple):
    views: list[Generated]
    photo: Photo
    for_discriminators: list[DiscriminatorInputs]  # The fakes are one view's batch after another.
    encoded: tuple[Tensor, Tensor] | None  # Their regions and vectors, if a discriminator read them.
