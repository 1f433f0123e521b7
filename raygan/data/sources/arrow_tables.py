"""Parquet and Arrow tables, which are read a few rows at a time."""

import contextlib
import json
from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from raygan.data.records import File
from raygan.data.sources.cells import Row, flattened
from raygan.errors import RayganError

SUFFIXES = (".parquet", ".arrow", ".feather")
_BATCH_ROWS = 64
_ARROW_FILE_START = b"ARROW1"  # Hugging Face writes Arrow's stream format, which lacks it.


class ArrowTable:
    def __init__(self, file: File) -> None:
        self._file, self._is_parquet = file, file.name.lower().endswith(".parquet")
        with self._opened() as reader:
            self._schema = reader.schema_arrow if self._is_parquet else reader.schema
        self.columns = list(flattened(_outline(self._schema)))

    def rows(self, columns: Collection[str]) -> Iterator[tuple[str, Row]]:
        wanted = [
            top for top in self._schema.names if any(f"{name}.".startswith(f"{top}.") for name in columns)
        ]
        with self._opened() as reader:
            rows = (row for batch in self._batches(reader, wanted) for row in batch.to_pylist())
            for number, row in enumerate(rows, start=1):
                yield f"row {number}", flattened(row)

    def class_names(self, column: str) -> dict[str, str]:
        """Hugging Face stores a class as a number, and the names in the schema."""
        try:
            names = json.loads(self._schema.metadata[b"huggingface"])["info"]["features"][column]["names"]
            return {str(number): str(name) for number, name in enumerate(names)}
        except (KeyError, TypeError, ValueError):
            return {}

    def _batches(self, reader: Any, columns: list[str]) -> Iterator[Any]:
        if self._is_parquet:
            yield from reader.iter_batches(batch_size=_BATCH_ROWS, columns=columns)
            return
        is_file = isinstance(reader, pa.ipc.RecordBatchFileReader)
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            for start in range(0, len(batch), _BATCH_ROWS):
                yield batch.select(columns).slice(start, _BATCH_ROWS)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        file = self._file
        try:
            # Mapped, the columns that are not asked for are never read.
            is_mapped = file.is_local and not self._is_parquet
            with pa.memory_map(file.path) if is_mapped else file.storage.open(file.path) as content:
                if self._is_parquet:
                    yield pq.ParquetFile(content, buffer_size=2**20, pre_buffer=False)
                    return
                is_file = content.read(len(_ARROW_FILE_START)) == _ARROW_FILE_START
                content.seek(0)
                yield (pa.ipc.open_file if is_file else pa.ipc.open_stream)(content)
        except (pa.ArrowException, OSError) as error:
            kind = "Parquet" if self._is_parquet else "Arrow"
            raise RayganError(f"{file.name} is not a readable {kind} table: {error}") from error


def _outline(fields: Any) -> Row:
    """A row with every field of a schema or a struct."""
    return {field.name: _outline(field.type) if pa.types.is_struct(field.type) else None for field in fields}
