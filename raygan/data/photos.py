"""Decoding users' photos, and encoding pictures."""

import contextlib
import functools
import io
from collections.abc import Iterator, Sequence
from typing import Any

from PIL import ExifTags, Image, ImageFile, ImageOps, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError

from raygan.data import depth
from raygan.errors import RayganError
from raygan.files import Location, locate

MAX_PIXELS = 80_000_000
# Pillow reads more, such as EPS, for which it would run Ghostscript on an untrusted file.
READABLE = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP", "PPM")
FRAME_MILLISECONDS = 60
_OPTIONS: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 1},
    "JPEG": {"quality": 95, "subsampling": 0},
    # Here the quality is the effort. `exact` keeps the colours of transparent pixels.
    "WEBP": {"lossless": True, "exact": True, "quality": 25, "method": 1},
}
_LONGEST_SIDES = {"JPEG": 65_500, "WEBP": 16_383}
_UNREADABLE_TIFF = "a damaged TIFF, or one with colour in floats or 32 bits; save it with 8 or 16 bits"
_TURNED_A_QUARTER = (5, 6, 7, 8)


def open_photo(content: bytes) -> Image.Image:
    """Decode a photo as it is stored, or to a `DeepImage` if it has more than 8 bits a channel.

    The error's message completes "The photo is ...".
    """
    with opened(content) as photo:
        if depth.is_deep_colour(photo):
            with opened(content) as again:
                return depth.read_colour(photo, again)
        photo.load()
        photo.getexif()
        return depth.read_grey(photo) if depth.is_deep_grey(photo) else photo


def upright_size(content: bytes) -> tuple[int, int]:
    """From the header alone. It refuses what `open_photo` would refuse for its header."""
    with opened(content) as photo:
        # The base class's method, because the PNG one decodes the pixels to look for EXIF after them.
        turned = Image.Image.getexif(photo).get(ExifTags.Base.Orientation) in _TURNED_A_QUARTER
        # Pillow gives a TIFF's size as turned already.
        return (photo.height, photo.width) if turned and photo.format != "TIFF" else photo.size


@contextlib.contextmanager
def opened(content: bytes) -> Iterator[ImageFile.ImageFile]:
    """A photo that is not decoded yet. Any error in the block is taken for damage."""
    formats = (*READABLE, _heif_plugin()) if content[4:8] == b"ftyp" else READABLE
    with damage_reported():
        try:
            photo = Image.open(io.BytesIO(content), formats=formats)
        except UnidentifiedImageError as error:
            is_tiff = content.startswith(tuple(TiffImagePlugin.PREFIXES))
            raise RayganError(_UNREADABLE_TIFF if is_tiff else "not in a known image format") from error
        if photo.width * photo.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield photo


@functools.cache
def _heif_plugin() -> str:
    """Pillow's name for HEIC. Its codecs are large, so they are loaded at the first such photo."""
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    return "HEIF"


@contextlib.contextmanager
def damage_reported() -> Iterator[None]:
    try:
        yield
    except RayganError:
        raise
    except Image.DecompressionBombError as error:
        raise RayganError(f"over the limit of {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # Pillow's decoders raise many kinds.
        raise RayganError("damaged or cut short") from error


def read_photo(location: Location) -> Image.Image:
    path = locate(location)
    if not path.is_file():
        raise RayganError(f"There is no photo at {location}.")
    try:
        return open_photo(path.read_bytes())
    except RayganError as error:
        advice = (
            "" if ";" in str(error) else " Give a JPEG, PNG or WebP photo."
        )  # A ; marks advice of its own.
        raise RayganError(f"{location} is {error}.{advice}") from error


def upright(photo: Image.Image) -> Image.Image:
    """The photo as a viewer shows it, in RGB, or in RGBA if it has transparency."""
    if isinstance(photo, depth.DeepImage):
        return photo
    if depth.is_deep_grey(photo):  # Pillow would clip its values to 255, where they need scaling.
        try:
            return depth.read_grey(photo)
        except RayganError as error:
            raise RayganError(f"The photo is {error}.") from error
    return in_colour(ImageOps.exif_transpose(photo))


def in_colour(photo: Image.Image) -> Image.Image:
    return photo.convert("RGBA" if photo.has_transparency_data else "RGB")


def on_white(photo: Image.Image) -> Image.Image:
    if photo.mode != "RGBA":
        return photo
    return Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo).convert("RGB")


def encode(picture: Image.Image, lossless: bool = True) -> bytes:
    return encode_as(picture, "PNG" if lossless else "JPEG")


def encode_as(picture: Image.Image, image_format: str, note: str = "", quality: int | None = None) -> bytes:
    """As PNG, JPEG or WEBP. A WEBP is lossless unless `quality` is under 100. An ASCII `note` is metadata."""
    check_writable(picture.size, image_format)
    buffer, profile = io.BytesIO(), picture.info.get("icc_profile")
    options = _OPTIONS[image_format] | _note_options(note, image_format)
    if quality is not None and (image_format == "JPEG" or quality < 100):
        options |= {"quality": quality, "lossless": False}
    if image_format == "PNG" and (samples := depth.samples_of(picture)) is not None:
        return depth.encode_png(samples, profile, options["pnginfo"])
    (on_white(picture) if image_format == "JPEG" else picture).save(
        buffer, image_format, icc_profile=profile, **options
    )
    return buffer.getvalue()


def encode_animation(frames: Sequence[Image.Image], image_format: str, note: str = "") -> bytes:
    """As GIF or WEBP, in a loop."""
    buffer, options = io.BytesIO(), _note_options(note, image_format) | {"loop": 0, "lossless": True}
    frames[0].save(buffer, image_format, append_images=frames[1:], duration=FRAME_MILLISECONDS, **options)
    return buffer.getvalue()


def note_in(picture: Image.Image) -> str | bytes:
    if picture.format == "WEBP":
        return str(picture.getexif().get(ExifTags.Base.ImageDescription, ""))
    return picture.info.get("Comment" if picture.format == "PNG" else "comment", "")


def _note_options(note: str, image_format: str) -> dict[str, Any]:
    if image_format == "PNG":
        texts = PngImagePlugin.PngInfo()
        if note:
            texts.add_text("Comment", note)
        return {"pnginfo": texts}
    if image_format == "WEBP" and note:  # It has no comments.
        exif = Image.Exif()
        exif[ExifTags.Base.ImageDescription] = note
        return {"exif": exif}
    return {"comment": note}


def check_writable(size: tuple[int, int], image_format: str) -> None:
    if max(size) > (longest := _LONGEST_SIDES.get(image_format, max(size))):
        raise RayganError(f"{image_format} holds at most {longest:,} pixels a side. Choose PNG.")
