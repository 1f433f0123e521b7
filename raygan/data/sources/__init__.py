"""Recognising a source and reading it as records."""

from collections.abc import Iterator

from raygan.data.records import Record, Skipped
from raygan.data.sources import coco, cub, drawn, flowers, parquet
from raygan.errors import RayganError
from raygan.files import Location, locate

DRAWN = "drawn"
_READERS = (cub, flowers, coco, parquet)


def read_source(source: Location) -> Iterator[Record | Skipped]:
    if source == DRAWN:
        return drawn.read()
    path = locate(source)
    if not path.exists():
        raise RayganError(
            f"{source} does not exist. Give CUB, Oxford-102, COCO, Parquet tables, or `{DRAWN}`."
        )
    for reader in _READERS:
        if reader.recognises(path):
            return reader.read(path)
    found = ", ".join(sorted(child.name for child in path.iterdir())[:6]) if path.is_dir() else path.name
    raise RayganError(
        f"{source} is no source that raygan knows. "
        f"Looked for {', '.join(reader.LOOKS_FOR for reader in _READERS)}; "
        f"found {found or 'an empty folder'}."
    )
