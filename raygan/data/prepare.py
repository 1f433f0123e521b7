"""Turning a source into a store."""

import hashlib
import itertools
import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

from filelock import FileLock
from PIL import ExifTags, Image
from upath import UPath

from raygan.data import photos
from raygan.data.records import Box, Record, Skipped
from raygan.data.sources import DRAWN, read_source
from raygan.data.store import SHARD_ROWS, STORE, Store, shard_path, write_shard
from raygan.data.vocabulary import split_words
from raygan.errors import RayganError
from raygan.files import Location, cache_folder, locate, remove_folder

# The largest input is Inception's 299 px, cropped from 355.
MAX_SHORT_SIDE = 384
BOX_MARGIN = 1.5
SKIPPED_LIST = "skipped.jsonl"
# Marks a folder as ours to clear, if preparing is killed before the manifest is written.
_UNFINISHED = "UNFINISHED"

Items = Iterable[Record | Skipped]


class Fingerprint:
    """A hash of a source's content, the same wherever the source lies."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def watch(self, items: Items) -> Iterator[Record | Skipped]:
        for item in items:
            if isinstance(item, Record):
                facts = [item.split, _tidy(item.captions), item.label, item.box, len(item.image)]
                self._hash.update(json.dumps(facts).encode() + item.image)
            yield item

    def __str__(self) -> str:
        return self._hash.hexdigest()[:16]


def fingerprint_of(items: Items) -> str:
    fingerprint = Fingerprint()
    for _ in fingerprint.watch(items):
        pass
    return str(fingerprint)


def prepare(items: Items, out: Location, on_photo: Callable[[], object] = lambda: None) -> Store:
    """Write a store at `out`. One that already holds the same content is left as it is."""
    folder = locate(out)
    if STORE.is_in(folder):
        store = Store(folder)
        if store.fingerprint != fingerprint_of(items):
            raise RayganError(
                f"{out} already holds a store of other data. Remove it, or choose another folder."
            )
        return store
    existed = folder.exists()
    if existed and (folder.is_file() or (any(folder.iterdir()) and not (folder / _UNFINISHED).exists())):
        raise RayganError(f"{out} is not empty and is not a store. Choose a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _UNFINISHED).touch()
    remove_folder(folder / "shards")
    try:
        _write(items, folder, on_photo)
    except BaseException:
        remove_folder(folder / "shards" if existed else folder)
        (folder / _UNFINISHED).unlink(missing_ok=True)
        raise
    (folder / _UNFINISHED).unlink()
    return Store(folder)


def is_store(data: str) -> bool:
    return data != DRAWN and STORE.is_in(locate(data))


def as_store(data: str, on_photo: Callable[[], object]) -> Store:
    """The store that `data` is, or else one that is made from it in the cache."""
    if is_store(data):
        return Store(data)
    folder = cache_folder() / "prepared" / fingerprint_of(read_source(data))
    with FileLock(f"{folder.path}.lock"):
        return Store(folder) if STORE.is_in(folder) else prepare(read_source(data), folder, on_photo)


def _write(items: Items, folder: UPath, on_photo: Callable[[], object]) -> None:
    fingerprint = Fingerprint()
    pending: dict[str, list[Record]] = defaultdict(list)
    counts: Counter[str] = Counter()
    skipped: list[Skipped] = []
    captions = 0

    def flush(split: str) -> None:
        write_shard(shard_path(folder, split, (counts[split] - 1) // SHARD_ROWS), pending.pop(split))

    for item in _cleaned(fingerprint.watch(items)):
        if isinstance(item, Skipped):
            skipped.append(item)
            continue
        pending[item.split].append(item)
        counts[item.split] += 1
        captions += len(item.captions)
        if len(pending[item.split]) == SHARD_ROWS:
            flush(item.split)
        on_photo()
    for split in list(pending):
        flush(split)

    reasons = Counter(item.reason for item in skipped)
    if not counts:
        why = "; ".join(f"{count:,} skipped: {reason}" for reason, count in reasons.most_common(3))
        raise RayganError(f"The source has no usable photo with a caption ({why or 'it is empty'}).")
    lines = (json.dumps(asdict(item), ensure_ascii=False) + "\n" for item in skipped)
    (folder / SKIPPED_LIST).write_text("".join(lines), encoding="utf-8")
    splits = dict(counts.most_common())
    STORE.write(
        folder, {"fingerprint": str(fingerprint), "splits": splits, "captions": captions, "skipped": reasons}
    )


def _cleaned(items: Iterator[Record | Skipped]) -> Iterator[Record | Skipped]:
    # Pillow releases the interpreter lock. Taking a chunk at a time bounds the memory.
    with ThreadPoolExecutor() as pool:
        while chunk := list(itertools.islice(items, 64)):
            yield from pool.map(_clean, chunk)


def _tidy(captions: list[str]) -> list[str]:
    return [" ".join(caption.split()) for caption in captions if split_words(caption)]


def _clean(item: Record | Skipped) -> Record | Skipped:
    """The record with an upright RGB photo that is cropped and no larger than training needs."""
    if isinstance(item, Skipped):
        return item
    item = replace(item, captions=_tidy(item.captions))
    if not item.captions:
        return Skipped(item.name, "no caption")
    try:
        original = photos.open_photo(item.image)
    except RayganError as error:
        return Skipped(item.name, f"the photo is {error}")

    is_plain = original.mode == "RGB" and not original.has_transparency_data
    is_upright = original.getexif().get(ExifTags.Base.Orientation, 1) in (0, 1)
    if is_plain and is_upright and not item.crop_to_box and min(original.size) <= MAX_SHORT_SIDE:
        return item

    photo = photos.on_white(photos.upright(original))
    window = _around(item.box, photo.size) if item.box and item.crop_to_box else (0, 0, *photo.size)
    if window is None:
        return Skipped(item.name, "the box lies outside the photo")
    photo = photo.crop(window)
    scale = min(1, MAX_SHORT_SIDE / min(photo.size))
    photo = photo.resize((round(photo.width * scale), round(photo.height * scale)), Image.Resampling.LANCZOS)
    box = item.box
    if box:
        box = ((box[0] - window[0]) * scale, (box[1] - window[1]) * scale, box[2] * scale, box[3] * scale)
    return replace(item, image=photos.encode(photo, lossless=original.format not in ("JPEG", "MPO")), box=box)


def _around(box: Box, size: tuple[int, int]) -> tuple[int, int, int, int] | None:
    """A square of 1.5 times the box's longer side around its centre, clipped to the photo."""
    if not all(map(math.isfinite, box)):
        return None
    radius = int(max(box[2], box[3]) * BOX_MARGIN / 2)
    x, y = int(box[0] + box[2] / 2), int(box[1] + box[3] / 2)
    left, top = max(0, x - radius), max(0, y - radius)
    right, bottom = min(size[0], x + radius), min(size[1], y + radius)
    return (left, top, right, bottom) if left < right and top < bottom else None
