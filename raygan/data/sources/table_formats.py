"""A table's rows, whatever its format."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from raygan.data.records import File
from raygan.data.sources import arrow_tables, spreadsheets
from raygan.data.sources.cells import Row, column_key
from raygan.data.sources.columns import KNOWN_NAMES
from raygan.data.sources.hints import Hints
from raygan.data.sources.json_shapes import json_rows
from raygan.data.sources.text_tables import MAX_TEXT_BYTES, text_rows
from raygan.data.texts import decode
from raygan.errors import RayganError

_JSON = (".jsonl", ".ndjson", ".json")
SUFFIXES = (".csv", ".tsv", ".txt", ".token", *_JSON, *arrow_tables.SUFFIXES, *spreadsheets.SUFFIXES)


class Table(NamedTuple):
    columns: list[str]
    # Gives each row's place and cells, as often as it is called. It may omit columns not asked for.
    rows: Callable[[Collection[str]], Iterable[tuple[str, Row]]]
    # Gives the names of the classes that a column has as numbers.
    class_names: Callable[[str], dict[str, str]] = lambda _: {}


def read_table(file: File, hints: Hints) -> Table:
    name = file.name.lower()
    if name.endswith(arrow_tables.SUFFIXES):
        table = arrow_tables.ArrowTable(file)
        return Table(table.columns, table.rows, table.class_names)
    if not name.endswith(SUFFIXES):
        raise RayganError(
            f"{file.name} is no table or archive that raygan reads. Save it as CSV, or give a folder."
        )
    if file.size > MAX_TEXT_BYTES:
        raise RayganError(f"{file.name} is over the limit of {MAX_TEXT_BYTES:,} bytes. Save it as Parquet.")
    known = KNOWN_NAMES | {column_key(name) for name in (hints.image_column, hints.caption_column) if name}
    if name.endswith(spreadsheets.SUFFIXES):
        rows = list(spreadsheets.sheet_rows(file.read(), file.name, known))
    elif name.endswith(_JSON):
        rows = list(json_rows(decode(file.read(), file.name), file.name, hints.image_column))
    else:
        rows = list(text_rows(decode(file.read(), file.name), file.name, known))
    return Table(list(dict.fromkeys(column for _, row in rows for column in row)), lambda _: rows)
