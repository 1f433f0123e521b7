"""What a generator is given to draw from."""

from typing import Literal, NamedTuple

from torch import Tensor

from raygan.networks.text_encoder import Text

PhotoPart = Literal["pixels", "regions", "vector", "details"]


class Noise(NamedTuple):
    """All the randomness in a picture."""

    z: Tensor  # [batch, noise]
    epsilon: Tensor  # [batch, condition]; the conditioning sample


class Photo(NamedTuple):
    """The photos to be edited, and what the frozen encoders see in them. What no network reads is None."""

    present: Tensor | None = None  # [batch], false where a sample goes without its photo
    pixels: Tensor | None = None  # [batch, 3, height, width]
    regions: Tensor | None = None  # [batch, features, height, width]
    vector: Tensor | None = None  # [batch, features]
    details: Tensor | None = None  # [batch, channels, half the image's height, half its width]
    subject: Tensor | None = None  # [batch, channels, side, side]: each patch's logit, and then its parts
    matte: Tensor | None = None  # [batch, 1, height, width]: how much of each pixel is the subject


class GeneratorInputs(NamedTuple):
    text: Text
    noise: Noise
    boxes: Tensor  # [batch, 4]: the subject's left, top, width and height, as fractions of the side
    photo: Photo = Photo()
    layout: Tensor | None = None  # [batch, channels, 16, 16], for a generator that needs one
    corners: Tensor | None = None  # [batch, 2]: in training, where the crop starts that it draws at full size
    tokens: Tensor | None = None  # [batch, words], outside training
