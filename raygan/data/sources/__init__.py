"""Recognising a source and reading it as records."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from raygan.data.records import Item, Unread
from raygan.data.sources import coco, cub, drawn, flowers, own, webdataset
from raygan.data.sources.classes import with_class_captions
from raygan.data.sources.hints import Hints
from raygan.data.sources.patterns import expand, is_pattern
from raygan.data.sources.source import Source, existing, open_source
from raygan.data.written_captions import with_written_captions
from raygan.errors import RayganError
from raygan.files import Location, cache_folder, make_folder

__all__ = ["DRAWN", "Hints", "read_source", "refuse_absent"]

DRAWN = "drawn"
_LOOKED_FOR = (
    "photos with .txt or .json files of the same names; a table, such as CSV, JSON, Parquet or a workbook; "
    "WebDataset shards; a folder for each class; CUB; Oxford-102; and COCO"
)
_WRITE_CAPTIONS = " To have captions written, give --captioner HuggingFaceTB/SmolVLM-256M-Instruct."


def read_source(
    location: Location, hints: Hints | None = None, say: Callable[[str], object] = lambda _: None
) -> Iterator[Item]:
    """Local files are read at once, since they may be temporary and other machines lack them."""
    if location == DRAWN:
        yield from drawn.read()
        return
    hints = hints or Hints()
    make_folder(cache_folder())
    with tempfile.TemporaryDirectory(prefix="unpacked-", dir=cache_folder().path) as scratch:
        source = open_source(str(location), hints, Path(scratch), say)
        items = webdataset.read(source) or _read_files(source.unpacked(), location)
        items = (item.read(only_local=True) if isinstance(item, Unread) else item for item in items)
        if hints.caption_template:
            items = with_class_captions(items, hints.caption_template)
        yield from with_written_captions(items, hints.captioner) if hints.captioner else items


def refuse_absent(location: str) -> None:
    if location != DRAWN:
        (expand if is_pattern(location) else existing)(location)


def _read_files(source: Source, location: Location) -> Iterator[Item]:
    for reader in (coco, cub, flowers, own):
        if items := reader.read(source):
            return items
    advice = _WRITE_CAPTIONS if source.images.photos else ""
    raise RayganError(
        f"{location} has no captioned photos: it holds {_found(source)}.\nLooked for {_LOOKED_FOR}.{advice}"
    )


def _found(source: Source) -> str:
    names = [file.name for file in source.named_files] or list(source.images.files | source.texts.files)
    if len(names) <= 4:
        return ", ".join(names) or "no files"
    kinds = Counter(PurePosixPath(name).suffix.lower() or "other" for name in names)
    return ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common(5)) + " files"
