"""Normalising a photo for the store: upright RGB, cropped, no larger than needed, without metadata."""

import collections
import hashlib
import itertools
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from PIL import ExifTags, Image

from raygan.data import photos
from raygan.data.metadata import without_metadata
from raygan.data.records import PHOTO_SIDE, Box, Item, Record, Skipped, Unread
from raygan.data.tokenizers import has_word
from raygan.errors import RayganError

# A JPEG up to this many times the photo side is kept: shrinking would recompress it and save no bytes.
KEPT_JPEG_RATIO = 4 / 3
BOX_MARGIN = 1.5
_JPEGS = ("JPEG", "MPO")
_READING_THREADS = 32  # For photos at a URL, which are mostly waited for.
_CHUNK = 8

Window = tuple[int, int, int, int]


class Cleaned(NamedTuple):
    item: Record | Skipped
    fingerprint: bytes  # Of the source's own bytes and captions.
    is_shrunk: bool = False
    unturned_digest: str | None = None  # The digest that a copy without the EXIF orientation would have.


Cleaner = Callable[[Iterable[Item], int], Iterator[Cleaned]]


def clean_here(items: Iterable[Item], photo_side: int = PHOTO_SIDE) -> Iterator[Cleaned]:
    return in_threads(lambda item: _clean(item, photo_side), items)


def fingerprints(items: Iterable[Item]) -> Iterator[bytes]:
    """The fingerprints that cleaning would give, without decoding any photo."""
    return in_threads(lambda item: _read(item).fingerprint, items)


def in_threads[Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """An ordered map that reads only a little ahead, to bound memory. Pillow releases the GIL."""
    items, cores = iter(items), os.cpu_count() or 1
    running = collections.deque[Future[list[Result]]]()
    with ThreadPoolExecutor(cores) as computing, ThreadPoolExecutor(max(cores, _READING_THREADS)) as reading:
        while chunk := list(itertools.islice(items, _CHUNK)):
            is_remote = any(isinstance(item, Unread) for item in chunk)
            running.append(
                (reading if is_remote else computing).submit(lambda own: list(map(work, own)), chunk)
            )
            while len(running) > max(2 * cores, _READING_THREADS * is_remote):
                yield from running.popleft().result()
        for future in running:
            yield from future.result()


def _read(item: Item) -> Cleaned:
    item = item.read() if isinstance(item, Unread) else item
    assert not isinstance(item, Unread)
    if isinstance(item, Skipped):
        return Cleaned(item, b"")
    # JSON can carry half a surrogate pair, which no file could hold.
    tidy = (" ".join(caption.encode(errors="replace").decode().split()) for caption in item.captions)
    item = replace(item, captions=[caption for caption in tidy if has_word(caption)])
    if not (item.captions or item.captioner):
        return Cleaned(Skipped(item.name, "no caption"), b"")
    # What a model wrote is no part of the source, which is then recognised without running the model again.
    text = item.captioner or item.captions
    facts = hashlib.sha256(json.dumps([item.split, text, item.label, item.box]).encode())
    facts.update(item.image)
    return Cleaned(item, facts.digest())


def _clean(item: Item, photo_side: int) -> Cleaned:
    read = _read(item)
    if isinstance(read.item, Skipped):
        return read
    try:
        cleaned = _stored_form(read.item, read.fingerprint, photo_side)
    except RayganError as error:
        return read._replace(item=Skipped(read.item.name, f"the photo is {error}"))
    return (
        cleaned
        if read.item.captions
        else read._replace(item=Skipped(read.item.name, "the captioner wrote nothing"))
    )


def _stored_form(record: Record, fingerprint: bytes, photo_side: int) -> Cleaned:
    photo = photos.open_photo(record.image)
    is_jpeg = photo.format in _JPEGS
    with photos.damage_reported():
        is_upright = photo.getexif().get(ExifTags.Base.Orientation, 1) in (0, 1)
        is_plain = is_upright and photo.mode == "RGB" and not photo.has_transparency_data
        shown = photo if is_plain else photos.on_white(photos.upright(photo))
        unturned = None if is_upright else _digest(photos.on_white(photos.in_colour(photo)))
    record = replace(record, digest=_digest(shown))
    box, whole = record.box, (0, 0, *shown.size)
    window = _around(box, shown.size) if box and record.crop_to_box else whole
    if window is None:
        return Cleaned(Skipped(record.name, "the box lies outside the photo"), fingerprint)
    extent = (window[2] - window[0], window[3] - window[1])
    fits = window == whole and min(extent) <= photo_side * (KEPT_JPEG_RATIO if is_jpeg else 1)
    if is_plain and fits and (kept := without_metadata(record.image, photo.format)):
        return Cleaned(replace(record, image=kept), fingerprint)
    scale = min(1, photo_side / min(extent))
    stored_size = (round(extent[0] * scale), round(extent[1] * scale))
    shown = shown.resize(stored_size, Image.Resampling.HAMMING, window, reducing_gap=2)
    shown.info.clear()
    if box:
        box = ((box[0] - window[0]) * scale, (box[1] - window[1]) * scale, box[2] * scale, box[3] * scale)
    image = photos.encode(shown, lossless=not is_jpeg and scale == 1)
    return Cleaned(replace(record, image=image, box=box), fingerprint, scale < 1, unturned)


def _digest(photo: Image.Image) -> str:
    """Of all the pixels, so that it depends neither on the file's format nor on the photo side."""
    return hashlib.sha256(photo.tobytes()).hexdigest()[:16]


def _around(box: Box, size: tuple[int, int]) -> Window | None:
    """A square of 1.5 times the box's longer side around its centre, clipped to the photo."""
    if not all(map(math.isfinite, box)):
        return None
    radius = int(max(box[2], box[3]) * BOX_MARGIN / 2)
    x, y = int(box[0] + box[2] / 2), int(box[1] + box[3] / 2)
    left, top = max(0, x - radius), max(0, y - radius)
    right, bottom = min(size[0], x + radius), min(size[1], y + radius)
    return (left, top, right, bottom) if left < right and top < bottom else None
