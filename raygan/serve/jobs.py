"""What the ingress asks of a replica, and what it gets back."""

from typing import NamedTuple

from PIL import Image, ImageFilter, ImageOps

from raygan.data import photos
from raygan.inference.requests import PictureRequest

Size = tuple[int, int]
_BLUR_REDUCTION = 16


class Output(NamedTuple):
    size: Size | None  # None keeps the picture's own.
    image_format: str
    quality: int | None = None

    def encode(self, picture: Image.Image) -> bytes:
        fitted = picture if self.size is None else _fitted(picture, self.size)
        return photos.encode_as(fitted, self.image_format, quality=self.quality)


class Upload(NamedTuple):
    photo: bytes
    mask: bytes | None = None


class EditJob(NamedTuple):
    requests: list[PictureRequest]
    upload: Upload
    strength: float
    resize_mask: bool
    output: Output


class Preview(NamedTuple):
    webp: bytes
    own_format: str  # The output format that is most like the photo's.


class BadUpload(NamedTuple):
    """What is wrong with an upload. It is returned, since Ray would log an error as a crash."""

    field: str
    message: str


def _fitted(picture: Image.Image, size: Size) -> Image.Image:
    """The whole picture, unsqueezed. If its shape is another, a blurred copy fills the margins."""
    scale = min(wanted / side for wanted, side in zip(size, picture.size, strict=True))
    width, height = (max(1, round(side * scale)) for side in picture.size)
    whole = picture.resize((width, height), Image.Resampling.LANCZOS)
    if whole.size == size:
        return whole
    small = ImageOps.fit(picture, (size[0] // _BLUR_REDUCTION, size[1] // _BLUR_REDUCTION))
    fitted = small.filter(ImageFilter.GaussianBlur(4)).resize(size, Image.Resampling.BICUBIC)
    fitted.paste(whole, ((size[0] - width) // 2, (size[1] - height) // 2))
    return fitted
