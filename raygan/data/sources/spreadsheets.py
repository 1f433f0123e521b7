"""Excel and OpenDocument workbooks."""

import io
from collections.abc import Collection, Iterator
from typing import Any

from raygan.data.sources.cells import Row, Spellings
from raygan.data.sources.columns import split_column
from raygan.data.sources.grids import LINES_ABOVE_DATA, find_header, rows_under
from raygan.data.sources.split_names import split_in_name
from raygan.errors import RayganError

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_CELLS = 50_000_000


def sheet_rows(content: bytes, name: str, known: Collection[str]) -> Iterator[tuple[str, Row]]:
    """Of the one sheet that names photos, or of several that are named after splits."""
    grids = dict(_grids(content, name))
    headers = {sheet: find_header(grid[:LINES_ABOVE_DATA], known) for sheet, grid in grids.items()}
    sheets = [sheet for sheet, header in headers.items() if header.evidence[1]] or [
        sheet for sheet, header in headers.items() if header.evidence[0]
    ]
    if len(sheets) > 1 and not all(map(split_in_name, sheets)):
        raise RayganError(
            f"In {name}, the sheets {sheets[0]!r} and {sheets[1]!r} both name photos. "
            "Hide all but one, or name them train, validation and test."
        )
    spellings = Spellings()
    for sheet in sheets:
        _, start, titles = headers[sheet]
        numbered = enumerate(grids[sheet][start:], start=start + 1)
        lines = [(f"sheet {sheet!r}, row {number}", cells) for number, cells in numbered if any(cells)]
        split = {"split": split_in_name(sheet)} if len(sheets) > 1 and not split_column(titles) else {}
        for place, row in rows_under(titles, lines, name):
            yield place, spellings.unified(row | split)


def _grids(content: bytes, name: str) -> Iterator[tuple[str, list[list[str]]]]:
    """Each visible sheet's cells, as text."""
    import python_calamine as calamine

    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        for about in book.sheets_metadata:
            if (about.visible, about.typ) != (
                calamine.SheetVisibleEnum.Visible,
                calamine.SheetTypeEnum.WorkSheet,
            ):
                continue
            has_merges = not name.lower().endswith(".ods")
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=has_merges)
            if sheet.total_height * sheet.total_width > MAX_CELLS:
                raise RayganError(
                    f"{name} has a sheet of over {MAX_CELLS:,} cells, which is the limit. Save it as CSV."
                )
            grid = [list(map(_text, cells)) for cells in sheet.to_python(skip_empty_area=False)]
            # A cell that is merged downwards belongs to each of its rows.
            for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
                for cells in grid[top + 1 : bottom + 1]:
                    cells[left : left + 1] = grid[top][left : left + 1]
            yield about.name, grid
    except calamine.PasswordError as error:
        raise RayganError(f"{name} needs a password. Save it without one.") from error
    except calamine.CalamineError as error:
        raise RayganError(f"{name} is not a readable workbook: {error}. Save it again, or as CSV.") from error


def _text(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
