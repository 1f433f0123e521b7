"""Cleaned photos wait in files until all are known, since only then can splits and shards be made."""

import contextlib
import hashlib
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from upath import UPath

from raygan.data.cleaning import Cleaned, clean_here
from raygan.data.records import Item, Record
from raygan.data.shards import write_shard
from raygan.files import (
    cache_folder,
    is_local,
    is_storage_error,
    read_range,
    remove_folder,
    write_atomically,
)

STAGING = ".staging"
PART_PHOTOS, PART_BYTES = 256, 16 * 2**20
_MARKER = "marker"


class Place(NamedTuple):
    """Where a photo waits, followed by its masks."""

    part: str
    start: int
    image_bytes: int
    mask_bytes: int

    @property
    def end(self) -> int:
        return self.start + self.image_bytes + self.mask_bytes


Staged = tuple[Cleaned, Place]  # The record has neither its photo nor its masks.
Row = tuple[Record, Place]


class Shard(NamedTuple):
    name: str
    rows: list[Row]


@dataclass(frozen=True)
class Staging:
    """Any machine that reaches the folder can add photos, and write shards from them."""

    folder: UPath
    store: UPath

    def is_reachable(self) -> bool:
        try:
            return (self.folder / _MARKER).exists()
        except Exception as error:
            if not is_storage_error(error):
                raise
            return False

    def add(self, photos: Iterable[Cleaned]) -> Iterator[Staged]:
        photos = iter(photos)
        while part := self._add_part(photos):
            yield from part

    def _add_part(self, photos: Iterator[Cleaned]) -> list[Staged]:
        name, content, staged = uuid.uuid4().hex, bytearray(), list[Staged]()
        for cleaned in photos:
            image = masks = b""
            if isinstance(record := cleaned.item, Record):
                image, masks = record.image, record.masks or b""
                cleaned = cleaned._replace(item=replace(record, image=b"", masks=None))
            staged.append((cleaned, Place(name, len(content), len(image), len(masks))))
            content += image + masks
            if len(staged) == PART_PHOTOS or len(content) >= PART_BYTES:
                break
        if content:
            self.folder.fs.pipe_file((self.folder / name).path, bytes(content))
        return staged

    def records(self, rows: Sequence[Row]) -> list[Record]:
        """With their photos and masks again. Each part is read once."""
        by_part, records = defaultdict[str, list[int]](list), [record for record, _ in rows]
        for number, (_, place) in enumerate(rows):
            by_part[place.part].append(number)
        for part, numbers in by_part.items():
            first, end = rows[numbers[0]][1].start, rows[numbers[-1]][1].end
            content = read_range(self.folder / part, first, end - first)
            for number in numbers:
                record, place = rows[number]
                own = content[place.start - first : place.end - first]
                image, masks = own[: place.image_bytes], own[place.image_bytes :]
                records[number] = replace(record, image=image, masks=masks or None)
        return records

    def write(self, shard: Shard) -> int:
        """Gives the shard's checksum."""
        return write_shard(self.store, shard.name, self.records(shard.rows))


class Workers:
    """Does the work of `prepare` that handles photos, on this machine. Results keep their order."""

    def staging(self, store: UPath) -> contextlib.AbstractContextManager[Staging]:
        # No other machine needs the staged photos, and uploading them would double the traffic.
        here = scratch_folder(store) / f"{STAGING}-{hashlib.sha256(str(store).encode()).hexdigest()[:16]}"
        return staging_in(store / STAGING if is_local(store) else here, store)

    def stage(self, items: Iterable[Item], photo_side: int, staging: Staging) -> Iterator[Staged]:
        return staging.add(clean_here(items, photo_side))

    def write(self, shards: Iterable[Shard], staging: Staging) -> Iterator[int]:
        return map(staging.write, shards)


@contextlib.contextmanager
def staging_in(parent: UPath, store: UPath) -> Iterator[Staging]:
    remove_folder(parent)  # What a killed command left.
    folder = parent / uuid.uuid4().hex  # Unique, since a node may have its own folder of the parent's name.
    try:
        write_atomically(folder / _MARKER, b"")
        yield Staging(folder, store)
    finally:
        remove_folder(parent)


def scratch_folder(store: UPath) -> UPath:
    """For temporary files that grow with the store."""
    return store if is_local(store) else cache_folder()
