"""Decoding photos as people have them, and encoding pictures."""

import contextlib
import io
from collections.abc import Iterator

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from raygan.errors import RayganError
from raygan.files import Location, locate

MAX_PIXELS = 80_000_000
# Pillow knows more, such as EPS, for which it would run Ghostscript on a stranger's file.
READABLE = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP", "PPM")
_LONGEST_SIDES = {"JPEG": 65_500, "WEBP": 16_383}
_TURNED_A_QUARTER = (5, 6, 7, 8)


def open_photo(content: bytes) -> Image.Image:
    """Decode a photo as it is stored. The error's message completes "The photo is ..."."""
    with opened(content) as photo:
        photo.load()
        photo.getexif()
    return photo


def upright_size(content: bytes) -> tuple[int, int]:
    """From the header alone. It refuses what `open_photo` would refuse for its header."""
    with opened(content) as photo:
        return shown_size(photo)


def shown_size(photo: Image.Image) -> tuple[int, int]:
    # The base class's method, since a PNG's own decodes the pixels to look behind them.
    turned = Image.Image.getexif(photo).get(ExifTags.Base.Orientation) in _TURNED_A_QUARTER
    return (photo.height, photo.width) if turned else photo.size


@contextlib.contextmanager
def opened(content: bytes) -> Iterator[Image.Image]:
    """A photo that is not decoded yet. Any error in the block is taken for damage."""
    try:
        photo = Image.open(io.BytesIO(content), formats=READABLE)
        if photo.width * photo.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield photo
    except Image.DecompressionBombError as error:
        raise RayganError(f"over the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise RayganError("not in a known image format") from error
    except Exception as error:  # Pillow's decoders raise many kinds.
        raise RayganError("damaged or cut short") from error


def read_photo(location: Location) -> Image.Image:
    path = locate(location)
    if not path.is_file():
        raise RayganError(f"There is no photo at {location}.")
    try:
        return open_photo(path.read_bytes())
    except RayganError as error:
        raise RayganError(f"{location} is {error}. Give a JPEG, PNG or WebP photo.") from error


def upright(photo: Image.Image) -> Image.Image:
    """The photo as a viewer shows it, in RGB, or in RGBA if it has transparency."""
    photo = ImageOps.exif_transpose(photo)
    if photo.mode.startswith("I;16") or (photo.mode == "I" and np.asarray(photo).max() > 255):
        # Pillow would clip 16-bit values to 255, where they need scaling.
        photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
    return photo.convert("RGBA" if photo.has_transparency_data else "RGB")


def on_white(photo: Image.Image) -> Image.Image:
    if photo.mode != "RGBA":
        return photo
    return Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo).convert("RGB")


def encode(picture: Image.Image, lossless: bool = True) -> bytes:
    return encode_as(picture, "PNG" if lossless else "JPEG")


def encode_as(picture: Image.Image, image_format: str) -> bytes:
    """As PNG, JPEG or WEBP."""
    check_writable(picture.size, image_format)
    buffer, profile = io.BytesIO(), picture.info.get("icc_profile")
    (on_white(picture) if image_format == "JPEG" else picture).save(
        buffer, image_format, icc_profile=profile, compress_level=1, quality=95, subsampling=0
    )
    return buffer.getvalue()


def check_writable(size: tuple[int, int], image_format: str) -> None:
    if max(size) > (longest := _LONGEST_SIDES.get(image_format, max(size))):
        raise RayganError(f"{image_format} holds at most {longest:,} pixels a side. Choose PNG.")
