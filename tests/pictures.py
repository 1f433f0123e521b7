import io

import numpy as np
from PIL import Image


def saved(picture, image_format="PNG", **options):
    buffer = io.BytesIO()
    picture.save(buffer, image_format, **options)
    return buffer.getvalue()


def opened(content):
    return Image.open(io.BytesIO(content))


def noise_picture(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8))


def turned_by_exif(picture):
    """A file that stores the picture on its side, with the tag that turns it upright."""
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(picture.transpose(Image.Transpose.ROTATE_90), exif=exif)


def largest_difference(first, second):
    return np.abs(np.asarray(first, int) - np.asarray(second, int)).max()
