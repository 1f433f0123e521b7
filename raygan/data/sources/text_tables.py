"""Tables in plain text: CSV and its kin, and token files."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from raygan.data.sources.cells import Row, is_photo
from raygan.data.sources.grids import LINES_ABOVE_DATA, Header, Line, find_header, rows_under
from raygan.data.sources.listing import PHOTO_PATTERN
from raygan.errors import RayganError

MAX_TEXT_BYTES = 2_000_000_000
_DELIMITERS = "\t;|,"
_SELDOM_IN_CAPTIONS = "\t|"
_TOKEN_LINES = (
    re.compile(rf"\s*({PHOTO_PATTERN})((?:#[^\s#,;|]+)+)(?:[\s,;|]+(.*))?", re.IGNORECASE),
    re.compile(r"\s*([^\s#,;|]+)((?:#[^\s#,;|]+)*#\d+)(?:\s+(.*))?"),  # A name without its suffix.
)
_SPACED_LINE = re.compile(rf"\s*({PHOTO_PATTERN})()(?::?\s+(.*))?", re.IGNORECASE)


def text_rows(text: str, name: str, known: Collection[str]) -> Iterator[tuple[str, Row]]:
    """`known` has the keys of the column names that mark a header."""
    csv.field_size_limit(MAX_TEXT_BYTES)
    lines = list(io.StringIO(text, newline=""))
    first = text.lstrip()[:2000].partition("\n")[0].partition("\r")[0]
    if form := next((form for form in _TOKEN_LINES if _is_token_line(form, first)), None):
        return _token_rows(lines, form, name)
    delimiter, header = _find_delimiter(lines[:LINES_ABOVE_DATA], known)
    if not any(header.evidence):
        return _token_rows(lines, _SPACED_LINE, name) if _SPACED_LINE.fullmatch(first) else iter([])
    data = lines[header.start :]
    try:
        parsed = _parse(data, delimiter, csv.QUOTE_MINIMAL, name, header.start)
    except RayganError:
        if not _is_unquoted(data, delimiter):
            raise
        parsed = _parse(data, delimiter, csv.QUOTE_NONE, name, header.start)
    return rows_under(
        header.titles, parsed, name, f"Put a caption that holds {delimiter!r} in double quotes."
    )


def _is_token_line(form: re.Pattern[str], line: str) -> bool:
    """In `a.jpg,see b.jpg#2`, the token is part of a caption."""
    match = form.fullmatch(line)
    return bool(match) and not any(
        is_photo(cell) for cell in re.split("[,;]", match[1] if match else "")[:-1]
    )


def _token_rows(lines: Sequence[str], form: re.Pattern[str], name: str) -> Iterator[tuple[str, Row]]:
    """A tag such as `en` in `a.jpg#en#0` is also a column, so that one language can be chosen."""
    for number, line in enumerate(lines, start=1):
        if match := form.fullmatch(line.rstrip()):
            tags = [tag for tag in match[2].split("#") if tag and not tag.isdigit()]
            role = "label" if form is _SPACED_LINE and (match[3] or "0").isdigit() else "caption"
            yield (
                f"line {number}",
                dict.fromkeys([role, *(f"#{tag}" for tag in tags)], match[3]) | {"image": match[1]},
            )
        elif line.strip():
            token = "PHOTO" if form is _SPACED_LINE else "PHOTO#NUMBER"
            raise RayganError(f"{name}, line {number}, is not {token} and a caption, as the first line is.")


def _find_delimiter(lines: Sequence[str], known: Collection[str]) -> tuple[str, Header]:
    def header(delimiter: str) -> Header:
        parsed = (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []) for line in lines)
        return find_header([[cell.strip() for cell in cells] for cells in parsed], known)

    return max(((each, header(each)) for each in _DELIMITERS), key=lambda found: found[1].evidence)


def _is_unquoted(lines: Sequence[str], delimiter: str) -> bool:
    """Whether its quotation marks are plainly text, as no cell is written the way that CSV quotes one."""
    if delimiter == "\t":
        return True
    for line in lines:
        if '"' not in line:
            continue
        if delimiter not in _SELDOM_IN_CAPTIONS and line.count('"') % 2:
            return False  # It may be the start of a cell that has several lines.
        for cell in map(str.strip, line.split(delimiter)):
            if cell.startswith('"') and cell.endswith('"') and ('""' in cell[1:-1] or is_photo(cell[1:-1])):
                return False
    return True


def _parse(lines: Sequence[str], delimiter: str, quoting: Any, name: str, above: int) -> list[Line]:
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    rows, line = [], above + 1
    try:
        for cells in reader:
            # A stray quote would otherwise give the rows that it swallows to this row's photo.
            if any(_is_row(inner, delimiter) for cell in cells for inner in cell.splitlines()[1:]):
                raise csv.Error("a quote runs into the next rows")
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append((f"line {line}", stripped))
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise RayganError(
            f"{name}, line {line}, has a stray double quote. Quote the caption, and double those in it."
        ) from error
    return rows


def _is_row(line: str, delimiter: str) -> bool:
    parts = line.split(delimiter)
    return any(map(is_photo, parts)) or (
        delimiter in _SELDOM_IN_CAPTIONS and len(parts) > 1 and bool(parts[0])
    )
