"""Random access to one split of a store."""

import contextlib
import functools
import itertools
import math
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from raygan.data.records import Record
from raygan.data.shards import (
    FILE_COLUMNS,
    INDEX,
    SCHEMA,
    SHARD_ROWS,
    SHARDS,
    from_parquet,
    index_of,
    shard_name,
)
from raygan.data.streaming import READ_AHEAD_PHOTOS, FolderReader, ReadAhead
from raygan.errors import RayganError

OPEN_INDEXES = 128


class Summary(NamedTuple):
    """A table that takes a scan of a whole split to make. `prepare` stores it, so that runs need none."""

    name: str
    scan: Callable[["Split"], pa.Table]

    def file(self, split: str) -> str:
        return f"{INDEX}/{split}-{self.name}.parquet"


class Split:
    """It holds no photos in memory, other than those that it was told to `expect`."""

    def __init__(self, name: str, length: int, reader: FolderReader, *, has_index: bool = True) -> None:
        self.name, self.is_remote = name, reader.is_remote
        self._length, self._reader, self._has_index = length, reader, has_index
        self._open_index = functools.lru_cache(OPEN_INDEXES)(self._read_index)
        # So that threads fetch an index once. Making one holds a whole shard in memory, so they take turns.
        self._locks = [threading.Lock() for _ in range(OPEN_INDEXES if has_index else 1)]
        self._rows = ReadAhead(self._row, reader)
        self._photos = ReadAhead(self._row_with_image, reader)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without its threads and open indexes, for loader processes."""
        return functools.partial(Split, has_index=self._has_index), (self.name, self._length, self._reader)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, row: int) -> Record:
        return Record(split=self.name, **self.read(row, SCHEMA.names))

    def expect(self, rows: Iterable[int]) -> None:
        """Starts fetching the photos that will be read next."""
        self._photos.expect(rows)

    def read(self, row: int, columns: Sequence[str]) -> dict[str, Any]:
        if not 0 <= row < self._length:
            raise IndexError(row)
        found = self._photos[row] if "image" in columns else self._row(row)
        values = {name: found[name] for name in columns}
        if values.get("masks"):
            values["masks"] = self._file(row, values["masks"])
        return values

    def captions_of(self, rows: Iterable[int]) -> dict[int, list[str]]:
        captions: dict[int, list[str]] = {}
        for chunk in itertools.batched(sorted(rows), READ_AHEAD_PHOTOS, strict=False):
            self._rows.expect(chunk)
            captions |= {row: self._rows[row]["captions"] for row in chunk}
        return captions

    def column(self, name: str) -> Iterator[Any]:
        return (value for (value,) in self.columns(name))

    def columns(self, *names: str) -> Iterator[tuple[Any, ...]]:
        """A scan of the whole split."""
        read = self._read_index if set(names).isdisjoint(FILE_COLUMNS) else self._read_shard
        for table in map(read, range(math.ceil(self._length / SHARD_ROWS))):
            yield from zip(*(table[name].to_pylist() for name in names), strict=True)

    def summary(self, summary: Summary) -> pa.Table:
        if not self._has_index:
            return summary.scan(self)
        with self._damage_reported(name := summary.file(self.name)):
            return from_parquet(self._reader.read(name, from_parquet))

    def _row(self, row: int) -> dict[str, Any]:
        """From the index."""
        shard, place = divmod(row, SHARD_ROWS)
        with self._locks[shard % len(self._locks)]:
            index = self._open_index(shard)
        return index.slice(place, 1).to_pylist()[0]

    def _row_with_image(self, row: int) -> dict[str, Any]:
        values = self._row(row)
        return values | {"image": self._file(row, values["image"])}

    def _file(self, row: int, place: dict[str, int]) -> bytes:
        def check(content: bytes) -> None:
            if zlib.crc32(content) != place["crc32"]:
                raise ValueError("wrong checksum")

        with self._damage_reported(name := self._name(SHARDS, row // SHARD_ROWS)):
            return self._reader.read_range(name, place["start"], place["length"], check)

    def _read_index(self, shard: int) -> pa.Table:
        with self._damage_reported(name := self._name(INDEX if self._has_index else SHARDS, shard)):
            if self._has_index:
                return from_parquet(self._reader.read(name, from_parquet))
            return from_parquet(self._reader.cached(name, lambda: index_of(self._reader.fetch(name))))

    def _read_shard(self, shard: int) -> pa.Table:
        with self._damage_reported(name := self._name(SHARDS, shard)):
            return from_parquet(self._reader.fetch(name))

    def _name(self, folder: str, shard: int) -> str:
        return f"{folder}/{shard_name(self.name, shard)}"

    @contextlib.contextmanager
    def _damage_reported(self, name: str) -> Iterator[None]:
        """Any other error is the storage's, and may pass."""
        try:
            yield
        except (FileNotFoundError, ValueError) as error:
            path = self._reader.folder / name
            raise RayganError(f"{path} is missing or damaged. Prepare the store again.") from error
