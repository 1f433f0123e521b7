"""Turning the lines of a CSV file or a sheet into rows: finding the header, and naming the columns."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from raygan.data.sources.cells import Row, column_key, is_photo
from raygan.errors import RayganError

LINES_ABOVE_DATA = 50
Line = tuple[str, list[str]]  # Its place in the file, and its cells.


class Header(NamedTuple):
    evidence: tuple[int, bool]  # The number of known column names, and whether a line names a photo.
    start: int  # The first line of data.
    titles: list[str]  # Empty if there is no header.


def find_header(lines: Sequence[list[str]], known: Collection[str]) -> Header:
    """Title lines above it are skipped."""
    first = next((at for at, cells in enumerate(lines) if len(cells) > 1 and any(map(is_photo, cells))), None)
    above = [at for at, cells in enumerate(lines[:first]) if sum(map(bool, cells)) > 1]
    names, at = max(
        ((sum(column_key(cell) in known for cell in lines[at]), at) for at in above), default=(0, 0)
    )
    if names or (first is not None and above and len(lines[at]) == len(lines[first])):
        return Header((names, first is not None), at + 1, lines[at])
    return Header((0, first is not None), first or 0, [])


def rows_under(
    header: Sequence[str], lines: Sequence[Line], name: str, advice: str = ""
) -> Iterator[tuple[str, Row]]:
    """`advice` is for a line that has too many cells."""
    header = list(header)
    while header and not header[-1] and not any(any(cells[len(header) - 1 :]) for _, cells in lines):
        header.pop()
    width = len(header) or min((len(cells) for _, cells in lines if len(cells) > 1), default=0)
    titles = [title or f"column {number}" for number, title in enumerate(header or [""] * width, start=1)]
    columns = [
        f"{title} {number}" if title in titles[:number] else title for number, title in enumerate(titles)
    ]
    for place, cells in lines:
        if any(cells[width:]):
            raise RayganError(
                f"{name}, {place}, has {len(cells)} cells where there are {width} columns. {advice}"
            )
        if cells[:width] != header:
            yield place, dict(itertools.zip_longest(columns, cells[:width]))
