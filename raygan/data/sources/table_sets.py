"""Choosing the tables that make up a source, and reading them together."""

import itertools
import posixpath
from collections.abc import Collection, Iterator
from typing import NamedTuple

from raygan.data.records import File, Item, Skipped
from raygan.data.sources import arrow_tables
from raygan.data.sources.columns import NoPhotoColumnError, no_column
from raygan.data.sources.listing import grouped, stem
from raygan.data.sources.source import Source
from raygan.data.sources.split_files import may_be_split
from raygan.data.sources.split_names import SplitFolders, split_in_name
from raygan.data.sources.table_formats import SUFFIXES
from raygan.data.sources.tables import PhotoTable
from raygan.errors import RayganError

MAX_TABLES_TRIED = 20


class Found(NamedTuple):
    captioned: list[PhotoTable]
    uncaptioned: list[PhotoTable]  # Those whose photos can get captions from a class or a model.
    error: RayganError | None = None  # Why a file that seems to hold the captions cannot be read.
    complaint: RayganError | None = None  # Why some other table is of no use.


def find(source: Source, beside_photos: Collection[str], *, must_fit: bool) -> Found:
    """Hugging Face's metadata files, or the parts of one data set, or else the one file that fits."""
    if source.named_files:
        return _sorted([PhotoTable(file, source) for file in source.named_files], source)
    own_to_a_photo = {stem(name).lower() for name in beside_photos}
    own_to_a_photo |= {stem(photo.name).lower() for photo in source.images.photos}
    files = [
        file for file in source.texts.ending_in(*SUFFIXES) if stem(file.name).lower() not in own_to_a_photo
    ]
    strict = [file for file in files if not _is_loose(file)]
    parts = Found([], [])
    if must_fit and (parts := _sorted(list(_opened_parts(_parts(strict), source)), source)).captioned:
        for group in grouped([table.file for table in parts.captioned], lambda name: [stem(name)]).values():
            _refuse_several(group)
        return parts
    if any(table.holds_photos for table in parts.uncaptioned):
        return parts
    found = _among_all(source, files)
    chosen = found.captioned or found.uncaptioned
    if must_fit and not (all(_is_part(table.file) for table in chosen) or _are_disjoint(chosen)):
        _refuse_several([table.file for table in chosen])
    return found


def _among_all(source: Source, files: list[File]) -> Found:
    """It gives up after so many files that are no use. The loose kinds are tried last, largest first."""
    # Flickr8k ships its captions a second time, as lemmas.
    loose = [file for file in files if _is_loose(file) and ".lemma." not in file.name]
    fitting: list[PhotoTable] = []
    others, errors, complaints = [], [], []
    candidates = [*itertools.filterfalse(_is_loose, files), *sorted(loose, key=lambda file: -file.size)]
    for tried, file in enumerate(candidates):
        if tried - len(fitting) == MAX_TABLES_TRIED:
            break
        try:
            table = PhotoTable(file, source)
        except NoPhotoColumnError as error:
            complaints += [error] * (not _is_loose(file) and not may_be_split(file))
        except RayganError as error:
            errors += [error] * (not _is_loose(file) or len(loose) < MAX_TABLES_TRIED or bool(fitting))
        else:
            if table.holds_photos or table.files_named():
                fitting.append(table)
            elif table.names_photo_files or not _is_loose(
                file
            ):  # A file of settings also has names and texts.
                others.append(table)
    if len(fitting) > 1 and errors and _are_disjoint(fitting):
        raise errors[0]  # It is probably one of the parts.
    # Photos may be left without captions only if no table could be holding them.
    first = next(iter(errors or ([] if source.hints.writes_captions else complaints)), None)
    return _sorted(fitting or others, source)._replace(error=first)


def _is_loose(file: File) -> bool:
    """Whether its format is also used for much besides tables."""
    return file.name.lower().endswith((".txt", ".json"))


def _are_disjoint(tables: list[PhotoTable]) -> bool:
    """As with a table in each folder."""
    named = [table.files_named() for table in tables]
    return all(named) and sum(map(len, named)) == len(set().union(*named))


def read(source: Source, tables: list[PhotoTable]) -> Iterator[Item]:
    others = f" and {len(tables) - 1:,} more" if len(tables) > 1 else ""
    source.say(f"Reading {tables[0].file.name}{others}: {tables[0].roles}.")
    named: set[str] = set()
    for table, split in zip(tables, _splits(source, [table.file for table in tables]), strict=True):
        yield from table.items(split)
        named |= table.files_named()
    if not all(table.holds_photos for table in tables):
        # Beside a table that the user named may lie anything, so only its photos' own folders count.
        is_named = source.images is source.texts and source.named_files
        folders = {posixpath.dirname(name) for name in named} if is_named else None
        for photo in source.images.photos:
            if photo.name not in named and (folders is None or posixpath.dirname(photo.name) in folders):
                yield Skipped(photo.name, "no row names it")


def _parts(files: list[File]) -> list[File]:
    # Hugging Face leaves the results of `map` and `filter` beside a saved data set.
    files = [file for file in files if not posixpath.basename(file.name).startswith("cache-")]
    return [file for file in files if stem(posixpath.basename(file.name)).lower() == "metadata"] or [
        file
        for file in files
        if file.name.lower().endswith(arrow_tables.SUFFIXES) or split_in_name(file.name)
    ]


def _is_part(file: File) -> bool:
    return bool(split_in_name(file.name) or SplitFolders([]).split_of(file.name)) or file in _parts([file])


def _opened_parts(files: list[File], source: Source) -> Iterator[PhotoTable]:
    for file in files:
        try:
            yield PhotoTable(file, source)
        except NoPhotoColumnError:
            if not may_be_split(file):  # It may be a plain list of names.
                raise


def _sorted(tables: list[PhotoTable], source: Source) -> Found:
    captioned = [table for table in tables if table.roles.captions]
    rest = [table for table in tables if not table.roles.captions]
    # Without captions or classes, a table named for a split is just a list of its photos.
    lists = [
        table for table in rest if may_be_split(table.file) and not (table.holds_photos or source.named_files)
    ]
    usable = [
        table
        for table in rest
        if table.names_classes or (source.hints.writes_captions and table not in lists)
    ]
    useless = next((table for table in rest if table not in usable and table not in lists), None)
    complaint = RayganError(no_column(useless.file.name, "captions", useless.columns)) if useless else None
    if complaint and (source.named_files or any(table.holds_photos for table in rest)):
        raise complaint
    # The test part of a data set may lack the captions that the others have.
    return Found(
        captioned and [*captioned, *(table for table in rest if table.holds_photos)],
        usable,
        complaint=complaint,
    )


def _refuse_several(files: list[File]) -> None:
    if len(files) > 1:
        raise RayganError(f"Both {files[0].name} and {files[1].name} hold captions. Give one to --captions.")


def _splits(source: Source, files: list[File]) -> list[str | None]:
    folders, saved = SplitFolders(file.name for file in files), _saved_splits(source, files)
    return [
        saved.get(posixpath.dirname(file.name))
        # People call a lone table test.csv without meaning a split.
        or (split_in_name(file.name) if len(files) > 1 or file.name.lower().endswith(".parquet") else None)
        or folders.split_of(file.name)
        for file in files
    ]


def _saved_splits(source: Source, files: list[File]) -> dict[str, str | None]:
    """By folder, for a `DatasetDict` that Hugging Face saved. Its splits may have any names."""
    is_saved = not source.named_files and files[0].name.endswith(".arrow")
    if not (index := is_saved and source.texts.named("dataset_dict.json")):
        return {}
    top = posixpath.dirname(index.name)
    folders = sorted({posixpath.dirname(file.name) for file in files})
    splits = {folder: split_in_name(folder) for folder in folders}
    if len(folders) > 1 and (unknown := next((folder for folder in folders if not splits[folder]), None)):
        raise RayganError(
            f"{index.name} has the split {posixpath.relpath(unknown, top or '.')!r}. "
            "Name its folder train, validation or test, or move it away."
        )
    return splits
