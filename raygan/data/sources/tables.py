"""A table of photos, as paths or as bytes, and their captions."""

import functools
import hashlib
import itertools
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from raygan.data.records import Box, File, Item, Record, Skipped, Unread
from raygan.data.sources import cells, columns
from raygan.data.sources.cells import Row
from raygan.data.sources.classes import has_name
from raygan.data.sources.finding import find_photos
from raygan.data.sources.source import Source
from raygan.data.sources.split_names import split_of_folder
from raygan.data.sources.table_formats import read_table


@dataclass
class _Photo:
    """What all the rows that name one photo say of it."""

    captions: list[str] = field(default_factory=list)
    label: str | None = None
    box: Box | None = None


class PhotoTable:
    def __init__(self, file: File, source: Source) -> None:
        self.file, self._source = file, source
        self._table = table = read_table(file, source.hints)
        self.columns = table.columns
        sample = [row for _, row in itertools.islice(table.rows(table.columns), columns.SAMPLE_ROWS)]
        if not sample:
            raise columns.NoPhotoColumnError(f"{file.name} has no rows that name a photo.")
        self.roles = roles = columns.find_roles(file.name, table.columns, sample, source.hints)
        self.holds_photos = any(cells.photo_bytes(row.get(roles.image)) for row in sample)
        needs_names = roles.label and (source.hints.writes_captions or not roles.captions)
        self._class_names = table.class_names(str(roles.label)) if needs_names else {}
        self.names_classes = any(has_name(self._label(row)) for row in sample)
        self.names_photo_files = any(cells.is_photo(row.get(roles.image)) for row in sample)

    def files_named(self) -> set[str]:
        return {file.name for file in self._files.values() if isinstance(file, File)}

    def names(self) -> Iterator[tuple[str, str | None]]:
        """Each row's photo and split."""
        for place, row in self._table.rows(self.roles.columns):
            yield self._name(row, self._joins_folders), self.roles.split_of(row, f"{self.file.name}, {place}")

    def items(self, split: str | None) -> Iterator[Item]:
        """Joins the rows that name one photo. It reads the table twice, to keep no photo in memory."""
        photos: dict[Any, _Photo] = {}
        for place, row, key in self._keyed_rows():
            photo = photos.setdefault(key, _Photo())
            photo.captions += self.roles.captions_of(row)
            photo.label = photo.label or self._label(row)
            photo.box = photo.box or self.roles.box_of(row, place)
        for place, row, key in self._keyed_rows():
            if key not in photos:
                continue
            photo, cell = photos.pop(key), row.get(self.roles.image)
            name, content = self._name(row, self._joins_folders), cells.photo_bytes(cell)
            count = "several photos" if len(cells.photos_in(cell)) > 1 else "no photo"
            file = None if content else self._files.get(name, f"the row names {count}")
            name = file.name if isinstance(file, File) else name or place
            own_split = key[-1] or split or split_of_folder(name)
            record = Record(name, own_split, content or b"", photo.captions, photo.label, photo.box)
            yield Skipped(name, file) if isinstance(file, str) else Unread(record, file) if file else record

    @functools.cached_property
    def _joins_folders(self) -> bool:
        """Karpathy's files give a photo's folder apart from its name. In others it may mean anything."""
        has_folders = self.roles.folder and not self.holds_photos
        return bool(has_folders) and any(isinstance(file, File) for file in self._find(True).values())

    @functools.cached_property
    def _files(self) -> dict[str, File | str]:
        return self._find(self._joins_folders)

    def _find(self, joins_folders: bool) -> dict[str, File | str]:
        rows = (row for _, row in self._table.rows([self.roles.image, self.roles.folder or self.roles.image]))
        named = (row for row in rows if not cells.photo_bytes(row.get(self.roles.image)))
        names = {name for row in named if (name := self._name(row, joins_folders))}
        return find_photos(names, self.file, self._source.images, self._source.split_folders) if names else {}

    def _name(self, row: Row, joins_folder: bool) -> str:
        name = cells.photo_name(row.get(self.roles.image))
        folder = joins_folder and name and cells.text_in(row.get(self.roles.folder or ""))
        return posixpath.join(folder, name) if folder else name

    def _label(self, row: Row) -> str | None:
        label = self.roles.label_of(row)
        return self._class_names.get(label or "") if self._class_names else label

    def _keyed_rows(self) -> Iterator[tuple[str, Row, tuple[Any, ...]]]:
        for line, row in self._table.rows(self.roles.columns):
            place = f"{self.file.name}, {line}"
            name, content = self._name(row, self._joins_folders), cells.photo_bytes(row.get(self.roles.image))
            file = None if content else self._files.get(name)
            identity = hashlib.sha256(content).digest() if content else None if name else place
            if name or content or self.roles.captions_of(row):
                path = file.path if isinstance(file, File) else name
                yield place, row, (path, identity, self.roles.split_of(row, place))
