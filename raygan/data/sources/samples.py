"""Samples: a photo with the other files of its name, as a WebDataset or a folder of JSON files has them."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from raygan.data.records import File, Item, Record, Skipped, Unread
from raygan.data.sources import cells, columns
from raygan.data.sources.cells import Row
from raygan.data.sources.classes import has_name
from raygan.data.sources.json_shapes import json_documents
from raygan.data.sources.source import Source
from raygan.data.texts import decode
from raygan.errors import RayganError


class Sample(NamedTuple):
    name: str
    row: Row
    split: str | None = None  # From where it lies.
    photo: File | None = None  # If the row does not hold it.
    label: str | None = None  # From where it lies.


def text_field(field: str, content: bytes, name: str) -> Row:
    """A JSON file gives a column for each of its fields, and a text file has one caption a line."""
    text = decode(content, name)
    if not field.lower().endswith("json"):
        lines = [line for line in text.splitlines() if line.strip()]
        return {field: lines[0] if len(lines) == 1 else lines or None}
    values = list(json_documents(text, name))
    value = values[0] if len(values) == 1 else values
    value = (
        value[0]
        if isinstance(value, list) and len(value) == 1 and not cells.is_conversation(value)
        else value
    )
    try:
        return cells.flattened({field: value if isinstance(value, dict) else {"captions": value}})
    except RecursionError as error:
        raise RayganError(f"{name} is nested too deeply.") from error


def unreadable(error: RayganError) -> str:
    """Why `text_field` failed, without the file's name, so that such photos are counted together."""
    return f"the caption file is not {'UTF-8' if 'is not UTF-8' in str(error) else 'valid JSON'}"


class SampleReader:
    """Finds the columns' roles from the first samples."""

    def __init__(
        self, samples: Iterable[Sample | Skipped], title: str, source: Source, image: str | None
    ) -> None:
        """`image` is the column of photos, if it is known."""
        self._spellings = cells.Spellings()
        samples = map(self._spelt_alike, samples)
        first = list(itertools.islice(samples, columns.SAMPLE_ROWS))
        self._samples = itertools.chain(first, samples)
        rows = [sample.row for sample in first if isinstance(sample, Sample)]
        self.columns = list(dict.fromkeys(name for row in rows for name in row))
        if not rows and isinstance(skipped := first[0], Skipped):
            raise RayganError(f"{skipped.name} cannot be read, nor can those after it: {skipped.reason}.")
        self.roles = columns.find_roles(title, self.columns, rows, source.hints, image)
        self.names_classes = any(has_name(self.roles.label_of(row)) for row in rows)

    def items(self) -> Iterator[Item]:
        return (sample if isinstance(sample, Skipped) else self._item(sample) for sample in self._samples)

    def _item(self, sample: Sample) -> Item:
        name, row, split, photo, label = sample
        # A split may be stated only for the photos that are held out, which the first samples need not be.
        roles = self.roles._replace(split=self.roles.split or columns.split_column(row))
        content = None if photo else cells.photo_bytes(row.get(roles.image))
        if not (photo or content):
            return Skipped(name, f"the sample has no photo in {roles.image!r}")
        captions = roles.captions_of(row)
        if len(captions) > 1 and any(_is_broken_over_lines(cell, captions) for cell in row.values()):
            captions = [" ".join(captions)]
        place = f"{name}, in its fields"
        record = Record(
            name, roles.split_of(row, place) or split, content or b"", captions, roles.label_of(row) or label
        )
        return Unread(record, photo) if photo else record

    def _spelt_alike(self, sample: Sample | Skipped) -> Sample | Skipped:
        if isinstance(sample, Skipped):
            return sample
        return sample._replace(row=self._spellings.unified(sample.row))


def _is_broken_over_lines(cell: object, captions: list[str]) -> bool:
    """img2dataset keeps a caption's line breaks, and repeats the caption in its JSON."""
    return isinstance(cell, str) and cell.split() == " ".join(captions).split()
