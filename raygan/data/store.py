"""The store: Parquet shards and a manifest, read one photo at a time."""

import functools
import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock
from upath import UPath

from raygan.data.records import Record
from raygan.errors import RayganError
from raygan.files import Format, Location, cache_folder, is_local, locate, write_atomically

STORE = Format("store", "manifest.json", version=1)
SHARD_ROWS = 1024
# A photo is read with the rest of its row group, so the groups are small.
GROUP_ROWS = 8
SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "image": pa.binary(),
        "captions": pa.list_(pa.string()),
        "label": pa.string(),
        "box": pa.list_(pa.float32()),
        "masks": pa.binary(),
    }
)


def shard_path(store: UPath, split: str, number: int) -> UPath:
    return store / "shards" / f"{split}-{number:05d}.parquet"


def write_shard(path: UPath, records: Sequence[Record]) -> None:
    table = pa.Table.from_pylist([asdict(record) for record in records], SCHEMA)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        # The images are compressed already.
        pq.write_table(
            table, file, GROUP_ROWS, compression="none", use_dictionary=False, write_statistics=False
        )


class Split:
    """Random access to one split. It holds no photos in memory."""

    def __init__(self, name: str, length: int, shards: Sequence[UPath]) -> None:
        self.name = name
        self._length = length
        self._shards = shards
        self._open = functools.lru_cache(maxsize=128)(self._open_shard)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Record:
        return Record(split=self.name, **self.read(index, SCHEMA.names))

    def read(self, index: int, columns: list[str]) -> dict[str, Any]:
        if not 0 <= index < self._length:
            raise IndexError(index)
        shard, row = divmod(index, SHARD_ROWS)
        group, row = divmod(row, GROUP_ROWS)
        table = self._open(shard).read_row_group(group, columns, use_threads=False)
        return {name: table[name][row].as_py() for name in columns}

    def column(self, name: str) -> Iterator[Any]:
        for shard in range(len(self._shards)):
            yield from self._open_shard(shard).read([name], use_threads=False)[name].to_pylist()

    def _open_shard(self, number: int) -> pq.ParquetFile:
        path = self._shards[number]
        try:
            # Arrow reads a path by position, so forked loader processes can share the open file.
            return pq.ParquetFile(path.path, pre_buffer=False)
        except (OSError, pa.ArrowException) as error:
            raise RayganError(f"{path} is missing or damaged. Prepare the store again.") from error


class Store:
    def __init__(self, location: Location) -> None:
        self.path = locate(location)
        manifest = STORE.read(self.path)
        self.fingerprint: str = manifest["fingerprint"]
        self.splits: dict[str, int] = manifest["splits"]
        self.captions: int = manifest["captions"]
        self.skipped: dict[str, int] = manifest["skipped"]  # The count for each reason.

    def split(self, name: str) -> Split:
        if name not in self.splits:
            raise RayganError(f"{self.path} has no {name} split, only {', '.join(self.splits)}.")
        numbers = range(math.ceil(self.splits[name] / SHARD_ROWS))
        return Split(name, self.splits[name], [self._local(shard_path(self.path, name, n)) for n in numbers])

    def _local(self, shard: UPath) -> UPath:
        """Random reads need a local file, so each machine fetches a remote shard, once."""
        if is_local(shard):
            return shard
        copy = (
            cache_folder()
            / "stores"
            / hashlib.sha256(f"{self.fingerprint} {shard}".encode()).hexdigest()[:32]
        )
        with FileLock(f"{copy.path}.lock"):
            if not copy.exists():
                write_atomically(copy, shard.read_bytes())
        return copy
