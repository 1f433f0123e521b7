"""A store's Parquet shards, and their indexes, which let one photo be read without the rest."""

import zlib
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from raygan.data.records import Record
from raygan.files import write_atomically

SHARDS, INDEX = "shards", "index"
SHARD_ROWS = 1024
GROUP_ROWS = 8  # Other tools read a photo with the rest of its row group.
SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "image": pa.binary(),
        "captions": pa.list_(pa.string()),
        "label": pa.string(),
        "box": pa.list_(pa.float32()),
        "masks": pa.binary(),
        "digest": pa.string(),
    }
)
FILE_COLUMNS = ("image", "masks")
_PLACE = pa.struct({"start": pa.int64(), "length": pa.int64(), "crc32": pa.uint32()})


def shard_name(split: str, number: int) -> str:
    """In both `SHARDS` and `INDEX`."""
    return f"{split}-{number:05d}.parquet"


def write_shard(store: UPath, name: str, records: Sequence[Record]) -> int:
    """Writes its index too, and gives its checksum."""
    # A file's name need not be valid Unicode.
    rows = [vars(record) | {"name": record.name.encode(errors="replace")} for record in records]
    table = pa.Table.from_pylist(rows, SCHEMA)
    # The images are compressed already, and the index needs them to lie in the file as they are.
    shard = to_parquet(table, row_group_size=GROUP_ROWS, compression="none", use_dictionary=False)
    write_atomically(store / SHARDS / name, shard)
    write_atomically(store / INDEX / name, index_of(shard))
    return zlib.crc32(shard)


def index_of(shard: bytes) -> bytes:
    """The shard's table, with each embedded file replaced by its place in the shard."""
    table = from_parquet(shard)
    for column in FILE_COLUMNS:
        places, start = [], 0
        for file in table[column].to_pylist():
            start = shard.index(file, start) if file else start
            places.append({"start": start, "length": len(file), "crc32": zlib.crc32(file)} if file else None)
        table = table.set_column(table.schema.get_field_index(column), column, pa.array(places, _PLACE))
    return to_parquet(table)


def to_parquet(table: pa.Table, **options: Any) -> bytes:
    file = pa.BufferOutputStream()
    pq.write_table(table, file, **{"compression": "zstd", "write_statistics": False} | options)
    return file.getvalue().to_pybytes()


def from_parquet(content: bytes) -> pa.Table:
    try:
        return pq.ParquetFile(pa.BufferReader(content), pre_buffer=False).read(use_threads=False)
    except OSError as error:  # Arrow raises it for some damage, and callers take it for the storage's.
        raise ValueError(error) from error
