"""What a user names as their data, and what is found there."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from upath import UPath

from raygan.data.records import File
from raygan.data.sources.archives import ARCHIVE_SUFFIXES, unpack
from raygan.data.sources.hints import Hints
from raygan.data.sources.listing import PHOTO_SUFFIXES, Listing, plain_name
from raygan.data.sources.patterns import expand, is_pattern
from raygan.data.sources.split_names import SPLIT_WORDS, SplitFolders
from raygan.errors import RayganError
from raygan.files import locate

COCO_CAPTIONS = re.compile(r"captions_(train|val)(\d{4})\.json")
_BESIDE_CUB = ("CUB_200_2011", "text", "text_c10", "train", "test")
_HOLD_PHOTOS = (*PHOTO_SUFFIXES, ".parquet", ".arrow")
_HOLD_SPLIT_LISTS = (*SPLIT_WORDS, "split", "splits", "lists", "meta", "imagesets")


class _Place(NamedTuple):
    listing: Listing
    tables: list[File]  # Those that the user named.
    archives: list[File]  # Those that the user named.
    beside: list[Listing]  # The files near those, which may list a split.


@dataclass(frozen=True)
class Source:
    images: Listing
    texts: Listing  # The same, unless the captions are in a second place.
    named_files: list[File]  # The tables or caption files that the user named.
    archives: list[File]  # Those that the user named, until they are unpacked.
    beside: list[Listing]  # The files near those that the user named.
    hints: Hints
    scratch: Path
    say: Callable[[str], object]

    @functools.cached_property
    def split_folders(self) -> SplitFolders:
        return SplitFolders(photo.name for photo in self.images.photos)

    @property
    def split_listings(self) -> list[Listing]:
        """Where the lists of a split may lie. Deep below a table that the user named may lie anything."""
        is_table_alone = self.named_files and not self.hints.captions
        return [*([] if is_table_alone else dict.fromkeys([self.images, self.texts])), *self.beside]

    def unpacked(self) -> "Source":
        """With the contents of the archives that were named, or that a folder holds in place of photos."""
        images = self.images
        if self.archives:
            images = _contents(self.archives, self.scratch)
        elif (self.hints.captions or not self.named_files) and not images.ending_in(*_HOLD_PHOTOS):
            images = with_archives_unpacked(images, images.ending_in(*ARCHIVE_SUFFIXES), self.scratch)
        return replace(self, images=images, texts=self.texts if self.hints.captions else images, archives=[])


def open_source(location: str, hints: Hints, scratch: Path, say: Callable[[str], object]) -> Source:
    place = _open(location)
    texts, named, beside = place.listing, place.tables, place.beside
    if hints.captions:
        folder, named, archives, near = _open(hints.captions)
        texts = _contents(archives, scratch) if archives else Listing(named, folder.root) if named else folder
        beside = [*beside, *near]
    return Source(place.listing, texts, named, place.archives, beside, hints, scratch, say)


def existing(location: str) -> UPath:
    path = locate(location)
    if not path.exists():
        raise RayganError(f"{location} does not exist. Give a folder, a table, an archive or a URL.")
    return path


def with_archives_unpacked(listing: Listing, archives: list[File], scratch: Path) -> Listing:
    unpacked = (
        member._replace(name=f"{archive.name}/{member.name}")
        for archive in archives
        for member in unpack(archive, scratch)
    )
    return Listing([*listing.files.values(), *unpacked]) if archives else listing


def _open(location: str) -> _Place:
    if is_pattern(location):
        folder, files = expand(location)
        if any(file.name.lower().endswith(PHOTO_SUFFIXES) for file in files):
            raise RayganError(
                f"{location} matches photos. Give their folder: a pattern is for shards or tables."
            )
    elif (path := existing(location)).is_dir():
        if path.name == "CUB_200_2011":  # Its captions and split lie beside it.
            return _Place(Listing.of_folder(path.parent, _BESIDE_CUB.__contains__), [], [], [])
        return _Place(Listing.of_folder(path), [], [], [])
    else:
        folder, files = path.parent, [_file_at(path)]
    beside = [Listing.of_folder(folder, lambda name: name.lower() in _HOLD_SPLIT_LISTS)]
    if archives := Listing(files).ending_in(*ARCHIVE_SUFFIXES):
        # A lone archive is whole in itself. What lies beside it, as in Downloads, is about something else.
        return _Place(Listing([]), [], archives, beside if len(archives) > 1 else [])
    is_coco = COCO_CAPTIONS.fullmatch(files[0].name) and folder.name == "annotations"
    return _Place(Listing.of_folder(folder.parent if is_coco else folder), files, [], beside)


def _file_at(path: UPath) -> File:
    return File(plain_name(path.name.partition("?")[0]), path.fs, path.path, path.fs.size(path.path) or 0)


def _contents(archives: list[File], scratch: Path) -> Listing:
    if len(archives) > 1:
        return with_archives_unpacked(Listing([]), archives, scratch)
    return Listing(_unwrapped(unpack(archives[0], scratch)))


def _unwrapped(files: list[File]) -> list[File]:
    """Without the one folder that an archive often has around everything."""
    tops = {file.name.partition("/")[0] if "/" in file.name else None for file in files}
    if len(tops) != 1 or None in tops:
        return files
    return [file._replace(name=file.name.partition("/")[2]) for file in files]
