"""Finding the records in a JSON file, whatever its shape."""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from raygan.data.sources.cells import (
    Row,
    Spellings,
    column_key,
    flattened,
    is_conversation,
    is_photo,
    text_in,
)
from raygan.data.sources.columns import IMAGE_IDS, IMAGE_NAMES, KNOWN_NAMES, SAMPLE_ROWS, split_column
from raygan.data.sources.split_names import SPLIT_WORDS, split_in_name, words_in
from raygan.errors import RayganError

_SPACE = re.compile(r"\s*")


def json_rows(text: str, name: str, photo_column: str | None) -> Iterator[tuple[str, Row]]:
    """`photo_column` is the one that the user named."""
    spellings, shapes = Spellings(), _Shapes(photo_column)
    documents = list(json_documents(text, name))
    try:
        rows = shapes.rows(documents[0] if len(documents) == 1 else _unlisted(documents))
        for number, row in enumerate(rows, start=1):
            yield f"row {number}", spellings.unified(flattened(row))
    except RecursionError as error:
        raise RayganError(f"{name} is nested too deeply.") from error
    except _ShapeError as error:
        raise RayganError(f"{name} {error}.") from error


def json_documents(text: str, name: str) -> Iterator[Any]:
    """One value, or one a line, or several that are each spread over lines."""
    decoder, position = json.JSONDecoder(object_pairs_hook=_object), 0
    while (position := _after_space(text, position)) < len(text):
        try:
            value, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            raise RayganError(f"{name} is not valid JSON: {error}.") from error
        yield value


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _object(pairs: list[tuple[str, Any]]) -> Row:
    """A repeated key gets a list of its values. Python would keep only the last."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        values = defaultdict(list)
        for key, value in pairs:
            values[key].append(value)
        fields |= {key: _unlisted(own) for key, own in values.items() if own.count(own[0]) < len(own)}
    return fields


def _unlisted(values: list[Any]) -> list[Any]:
    """Joins the lists among them, apart from those that are a row: a photo and its caption."""
    return [
        inner
        for value in values
        for inner in (value if isinstance(value, list) and not _is_row(value) else [value])
    ]


def _is_row(value: list[Any]) -> bool:
    return any(map(is_photo, value[:3])) and not any(isinstance(cell, dict) for cell in value[:3])


class _ShapeError(Exception):
    """Its message follows the file's name."""


class _Shapes:
    def __init__(self, photo_column: str | None) -> None:
        self._photo_keys = IMAGE_NAMES | {column_key(photo_column or "image")}

    def rows(self, value: Any) -> Iterator[Row]:
        if isinstance(value, dict):
            yield from self._of_object(value)
            return
        for entry in value if isinstance(value, list) else [value]:
            if isinstance(entry, dict):
                is_one = self._names_photo(entry) or not any(map(is_photo, entry))
                yield from [entry] if is_one else self._keyed_by_name(entry)
            elif isinstance(entry, list):
                yield {f"column {number}": cell for number, cell in enumerate(entry, start=1)}
            elif entry is not None:
                yield {"image": entry}

    def _of_object(self, fields: Row) -> Iterator[Row]:
        if any(map(is_photo, itertools.islice(fields, SAMPLE_ROWS))):
            return self._keyed_by_name(fields)
        inner = {key: value for key, value in fields.items() if isinstance(value, list | dict) and value}
        if (columns := self._as_columns(fields, inner)) is not None:
            return columns
        are_splits = [key.lower() in SPLIT_WORDS for key in inner]
        if any(are_splits) and (all(are_splits) or all(map(_is_plural, inner.values()))):
            return self._by_split(inner)
        if (joined := _joined(inner)) is not None:
            _refuse_split_apart(inner, ())
            return joined
        if self._names_photo(fields) and not isinstance(fields.get("images"), list):
            return iter([fields])
        holders = {key: value for key, value in inner.items() if self._holds_records(value)}
        if holders:
            _refuse_split_apart(inner, holders)
        if len(holders) > 1 and not any(map(split_in_name, holders)):  # One for each class.
            return ({"label": key} | row for key, value in holders.items() for row in self.rows(value))
        if holders:
            return self._by_split(holders) if len(holders) > 1 else self.rows(*holders.values())
        if len(inner) == 1 and _is_plural(*inner.values()):  # Records that have ids.
            return self.rows(*inner.values())
        is_record = any(column_key(key) in KNOWN_NAMES | IMAGE_IDS for key in fields)
        return iter([fields]) if is_record else self._keyed_by_name(fields)

    def _names_photo(self, record: Mapping[str, Any]) -> bool:
        return any(is_photo(cell) for key, cell in record.items() if column_key(key) in self._photo_keys)

    def _holds_records(self, value: Any) -> bool:
        """Whether photos are named within it, and it is not itself one record."""
        if isinstance(value, dict):
            inner = itertools.islice(value.items(), SAMPLE_ROWS)
            return any(is_photo(key) or self._is_or_holds_records(cell) for key, cell in inner)
        return isinstance(value, list) and any(
            is_photo(entry) or self._is_or_holds_records(entry) for entry in value[:SAMPLE_ROWS]
        )

    def _is_or_holds_records(self, value: Any) -> bool:
        return (isinstance(value, dict) and any(map(is_photo, value.values()))) or self._holds_records(value)

    def _by_split(self, parts: Row) -> Iterator[Row]:
        """A key that names no split gives rows that are refused, so that none is trained on by mistake."""
        for key, value in parts.items():
            if (split := split_in_name(key)) or self._holds_records(value):
                for row in self.rows(value):
                    yield row if split_column(row) else row | {"split": split or key}

    def _as_columns(self, fields: Row, inner: Row) -> Iterator[Row] | None:
        """As pandas and Hugging Face write a table: by column, or as `columns` and `data`."""
        if isinstance(titles := fields.get("columns"), list) and isinstance(fields.get("data"), list):
            rows = (row for row in fields["data"] if isinstance(row, list))
            return (dict(zip(map(str, titles), row, strict=False)) for row in rows)
        columns = {
            key: cells if isinstance(cells, dict) else dict(enumerate(cells)) for key, cells in inner.items()
        }
        names = next(
            (cells for key, cells in columns.items() if _is_photo_column(key, cells, self._photo_keys)), None
        )
        if (
            names is None
            or len(columns) < 2
            or any(cells.keys() != names.keys() for cells in columns.values())
        ):
            return None
        return ({key: cells[index] for key, cells in columns.items()} for index in names)

    def _keyed_by_name(self, fields: Row) -> Iterator[Row]:
        is_split = all(isinstance(value, str) and value.lower() in SPLIT_WORDS for value in fields.values())
        for key, value in fields.items():
            entries = value if isinstance(value, list) else [value]
            if entries and all(isinstance(entry, dict) for entry in entries) and not is_conversation(entries):
                for entry in entries:
                    is_named = self._names_photo(entry) or (not is_photo(key) and _has_local_photo(entry))
                    yield entry if is_named else entry | {"image": key}
            elif entries and all(isinstance(entry, str) and entry.startswith(f"{key}/") for entry in entries):
                yield from ({"image": entry, "label": key} for entry in entries)
            else:
                is_number = isinstance(value, int | float)
                yield {"image": key, "split" if is_split else "label" if is_number else "caption": value}


def _refuse_split_apart(fields: Row, holders: Collection[str]) -> None:
    for key in fields.keys() - holders:
        if split_in_name(key) or {"split", "splits"}.intersection(words_in(key)):
            raise _ShapeError(
                f"has a split in {key!r}, apart from its records. Give each record a `split` field"
            )


def _is_photo_column(key: str, cells: Mapping[Any, Any], photo_keys: Collection[str]) -> bool:
    is_named = column_key(key) in photo_keys or column_key(key).removesuffix("s") in photo_keys
    return is_named and any(map(is_photo, itertools.islice(cells.values(), SAMPLE_ROWS)))


def _has_local_photo(record: Row) -> bool:
    return any(is_photo(cell) and "://" not in str(cell) for cell in record.values())


def _is_plural(value: Any) -> bool:
    """Whether it could hold many records, and is not the captions of one."""
    entries = list(itertools.islice(value.values() if isinstance(value, dict) else value, SAMPLE_ROWS))
    return isinstance(value, dict) or not any(
        isinstance(e, str) and " " in e and not is_photo(e) for e in entries
    )


def _joined(lists: Row) -> Iterator[Row] | None:
    """COCO's shape: `annotations` refer to `images` by id."""
    images, annotations = (lists.get(key) for key in ("images", "annotations"))
    if not (isinstance(images, list) and isinstance(annotations, list)):
        return None
    if not all(isinstance(entry, dict) for entry in itertools.chain(images, annotations)):
        return None
    notes = defaultdict(list)
    for note in annotations:
        notes[text_in(note.get("image_id"))].append(note)
    ids = [text_in(image.get("id", image.get("image_id"))) for image in images]
    if len(set(ids)) < len(ids):
        raise _ShapeError("has `images` whose ids are missing or repeat, so its `annotations` are ambiguous")
    return (
        {key: cell for key, cell in note.items() if key != "image_id"} | image
        for image, own in zip(images, ids, strict=True)
        for note in notes.get(own, [{}])
    )
