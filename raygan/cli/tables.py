"""Tables of scores in the terminal, and the options that write them to files."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from raygan.evaluation.comparison import Comparison

Csv = Annotated[str | None, typer.Option(metavar="FILE", help="Write the scores to this .csv file.")]
Latex = Annotated[str | None, typer.Option(metavar="FILE", help="Write the tables to this .tex file.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a file that raygan did not write.")]


def print_comparison(comparison: "Comparison", as_json: bool = False, report: str | None = None) -> None:
    """A row for each score and a column for each model, since a terminal is narrow."""
    if as_json:
        print(comparison.model_dump_json())
        return
    from rich.console import Console
    from rich.table import Column, Table

    from raygan.evaluation.tables import tabulate

    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
    tables, spread, notes = tabulate(comparison)
    for table in tables:
        names = [*(row.name for row in table.rows), "samples"]
        shown = Table(
            "", *(Column(name, justify="right", overflow="fold") for name in names), box=None, pad_edge=False
        )
        if comparison.has_several_seeds:
            shown.add_row("seeds", *(str(row.seeds or "") for row in table.rows))
        for key, column in table.columns.items():
            cells = (row.cells[key] for row in table.rows)
            texts = (f"{cell.text} {list(cell.notes) or ''}".strip() for cell in cells)
            shown.add_row(column.title, *texts, f"{table.samples[key]:,}")
        console.print(f"\n{table.title}", style="bold")
        console.print(shown)
    numbered = (f"[{number}] {note}" for number, note in enumerate(notes, start=1))
    if lines := [line for line in (spread, *numbered, *comparison.left_out) if line]:
        print("", *lines, sep="\n")
    if report:
        print(f"\nThe report is {report}.")
