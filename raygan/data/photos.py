"""Decoding photos as people have them, and encoding pictures."""

import io

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from raygan.errors import RayganError

MAX_PIXELS = 80_000_000


def open_photo(content: bytes) -> Image.Image:
    """Decode a photo as it is stored. The error's message completes "The photo is ..."."""
    try:
        photo = Image.open(io.BytesIO(content))
        if photo.width * photo.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        photo.load()
    except Image.DecompressionBombError as error:
        raise RayganError(f"over the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise RayganError("not in a known image format") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise RayganError("damaged or cut short") from error
    return photo


def upright(photo: Image.Image) -> Image.Image:
    """The photo as a viewer shows it, in RGB, or in RGBA if it has transparency."""
    photo = ImageOps.exif_transpose(photo)
    if photo.mode.startswith("I;16"):
        # Pillow would clip 16-bit values to 255, where they need scaling.
        photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
    return photo.convert("RGBA" if photo.has_transparency_data else "RGB")


def on_white(photo: Image.Image) -> Image.Image:
    if photo.mode != "RGBA":
        return photo
    return Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo).convert("RGB")


def encode(picture: Image.Image, lossless: bool = True) -> bytes:
    buffer = io.BytesIO()
    if lossless:
        picture.save(buffer, "PNG", compress_level=3)
    else:
        picture.save(buffer, "JPEG", quality=95, subsampling=0)
    return buffer.getvalue()
