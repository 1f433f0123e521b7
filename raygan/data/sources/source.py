"""What a user names as their data, and what is found there."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from upath import UPath

from raygan.data.records import File
from raygan.data.sources.archives import ARCHIVE_SUFFIXES, unpack
from raygan.data.sources.listing import Listing, plain_name
from raygan.errors import RayganError
from raygan.files import locate

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
COCO_CAPTIONS = re.compile(r"captions_(train|val)(\d{4})\.json")
_BESIDE_CUB = ("CUB_200_2011", "text", "text_c10", "train", "test")


@dataclass(frozen=True)
class Hints:
    """What the user says where a source cannot be understood by itself."""

    captions: str | None = None  # A second place, which holds the captions.
    image_column: str | None = None
    caption_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None


@dataclass(frozen=True)
class Source:
    images: Listing
    texts: Listing  # The same, unless the captions are in a second place.
    named_file: File | None  # The one table or caption file that the user named.
    hints: Hints
    scratch: Path
    say: Callable[[str], object]


def open_source(location: str, hints: Hints, scratch: Path, say: Callable[[str], object]) -> Source:
    images, named = _open(location, scratch, with_neighbours=True)
    texts = images
    if hints.captions:
        texts, named = _open(hints.captions, scratch, with_neighbours=False)
    return Source(images, texts, named, hints, scratch, say)


def existing(location: str) -> UPath:
    path = locate(location)
    if not path.exists():
        raise RayganError(f"{location} does not exist. Give a folder, a table, an archive or a URL.")
    return path


def split_of_folder(name: str) -> str | None:
    return next((SPLIT_WORDS[part] for part in name.lower().split("/")[:-1] if part in SPLIT_WORDS), None)


def with_archives_unpacked(listing: Listing, archives: list[File], scratch: Path) -> Listing:
    unpacked = (
        member._replace(name=f"{archive.name}/{member.name}")
        for archive in archives
        for member in unpack(archive, scratch)
    )
    return Listing([*listing.files.values(), *unpacked]) if archives else listing


def _open(location: str, scratch: Path, *, with_neighbours: bool) -> tuple[Listing, File | None]:
    path, named = existing(location), None
    if path.is_dir():
        is_inside_cub = path.name == "CUB_200_2011"  # Its captions and split lie beside it.
        listing = (
            Listing.of_folder(path.parent, _BESIDE_CUB.__contains__)
            if is_inside_cub
            else Listing.of_folder(path)
        )
    elif (file := _file_at(path)).name.lower().endswith(ARCHIVE_SUFFIXES):
        listing = Listing(_unwrapped(unpack(file, scratch)))
    elif not with_neighbours:
        listing, named = Listing([file], path.parent), file
    else:
        is_coco = COCO_CAPTIONS.fullmatch(file.name) and path.parent.name == "annotations"
        listing, named = Listing.of_folder(path.parent.parent if is_coco else path.parent), file
    if named is None and with_neighbours and not listing.photos and not listing.ending_in(".parquet"):
        listing = with_archives_unpacked(listing, listing.ending_in(*ARCHIVE_SUFFIXES), scratch)
    return listing, named


def _file_at(path: UPath) -> File:
    return File(plain_name(path.name.partition("?")[0]), path.fs, path.path, path.fs.size(path.path) or 0)


def _unwrapped(files: list[File]) -> list[File]:
    """Without the one folder that an archive often has around everything."""
    tops = {file.name.partition("/")[0] if "/" in file.name else None for file in files}
    if len(tops) != 1 or None in tops:
        return files
    return [file._replace(name=file.name.partition("/")[2]) for file in files]
