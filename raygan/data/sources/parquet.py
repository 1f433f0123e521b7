"""Parquet tables with a column of image bytes and a column of captions."""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from raygan.data.records import Record, Skipped
from raygan.errors import RayganError

LOOKS_FOR = ".parquet files"
COLUMNS = {"image": ("image",), "captions": ("captions", "caption", "text"), "label": ("label", "class")}
SPLIT_WORDS = {
    "train": "train",
    "test": "test",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
}


def recognises(path: UPath) -> bool:
    return bool(_tables(path))


def read(path: UPath) -> Iterator[Record | Skipped]:
    for table in _tables(path):
        place = table.name if table == path else table.path.removeprefix(path.path).lstrip("/")
        try:
            yield from _read_table(table, place)
        except (pa.ArrowException, OSError) as error:
            raise RayganError(f"{table} is not a readable Parquet table: {error}") from error


def _tables(path: UPath) -> list[UPath]:
    files = [*path.glob("*"), *path.glob("*/*")] if path.is_dir() else [path]
    tables = (file for file in files if file.suffix.lower() == ".parquet" and not file.name.startswith("."))
    return sorted((table for table in tables if table.is_file()), key=str)


def _split_named_in(place: str) -> str:
    words = re.findall("[a-z]+", place.lower())
    return next((SPLIT_WORDS[word] for word in reversed(words) if word in SPLIT_WORDS), "train")


def _read_table(path: UPath, place: str) -> Iterator[Record | Skipped]:
    split = _split_named_in(place)
    with path.open("rb") as file:
        table = pq.ParquetFile(file)
        columns = _columns(path, table.schema_arrow.names)
        batches = table.iter_batches(batch_size=64, columns=list(columns.values()))
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
            cells = {role: row[column] for role, column in columns.items()}
            yield _record(cells, f"{place}, row {number}", split)


def _columns(path: UPath, present: list[str]) -> dict[str, str]:
    by_lower_name = {name.strip().lower(): name for name in present}
    columns = {}
    for role, names in COLUMNS.items():
        found = [by_lower_name[name] for name in names if name in by_lower_name]
        if found:
            columns[role] = found[0]
        elif role != "label":
            raise RayganError(
                f"{path} needs a column named {' or '.join(names)}; it has {', '.join(present)}."
            )
    return columns


def _record(cells: dict[str, Any], name: str, split: str) -> Record | Skipped:
    image, captions, label = cells["image"], cells["captions"], cells.get("label")
    if isinstance(image, dict):
        name, image = image.get("path") or name, image.get("bytes")
    if not isinstance(image, bytes):
        return Skipped(name, "the row holds no image bytes")
    texts = [
        text for text in (captions if isinstance(captions, list) else [captions]) if isinstance(text, str)
    ]
    return Record(name, split, image, texts, None if label is None else str(label))
