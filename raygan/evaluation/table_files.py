"""A comparison as CSV and as LaTeX."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence

from pylatexenc.latexencode import RULE_REGEX, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from raygan.evaluation.comparison import Comparison
from raygan.evaluation.tables import Cell, Table, tabulate

# Each file starts with its line, by which a later command knows that it may replace the file.
CSV_HEADER = "task,row,kind,score,mean,std_across_seeds,seeds,std_within_run,samples,notes"
LATEX_HEADER = "% Written by raygan, which replaces this file when it is run again."
LINE_CHARACTERS = 84  # About as many as fit the text width of the article class, at this size.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
# What pylatexenc leaves, although LaTeX would print another character for it.
_MISPRINTED = {r"\|": r"\\textbar", "`": r"\\textasciigrave", "-(?=-)": "-{}"}
_ENCODER = UnicodeToLatexEncoder(
    conversion_rules=[
        UnicodeToLatexConversionRule(RULE_REGEX, [(re.compile(a), b) for a, b in _MISPRINTED.items()]),
        "defaults",
    ],
    unknown_char_warning=False,
)


def as_csv(comparison: Comparison) -> str:
    """A line for each score of each row, with unrounded numbers."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(CSV_HEADER.split(","))
    for task in comparison.tasks:
        for kind, rows in (("model", comparison.tasks[task]), ("reference", comparison.references[task])):
            for name, scores in rows.items():
                # Without the apostrophe, a spreadsheet would run the name as a formula.
                shown = f"'{name}" if name.lstrip(" ").startswith(_FORMULA_STARTS) else name
                for key, score in scores.items():
                    seeds = len(score.values) if kind == "model" else None
                    numbers = (score.mean, score.std_across_seeds, seeds, score.std_within_run, score.samples)
                    writer.writerow([task, shown, kind, key, *numbers, " ".join(score.notes)])
    return text.getvalue()


def as_latex(comparison: Comparison) -> str:
    """A `table` for each task, to `\\input`. It needs no package, and uses booktabs if that is loaded."""
    tables, spread, notes = tabulate(comparison)
    lines = [LATEX_HEADER, *(f"% {_one_line(note)}" for note in comparison.left_out)]
    for table in tables:
        lines += ["", *_caveats(table, notes), r"\begin{table}[htbp]", r"\centering\footnotesize"]
        lines.append(r"\setlength{\tabcolsep}{4pt}")
        lines.append(
            "".join(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom"))
        )
        lines.append(rf"\caption{{{escape_latex(_caption(comparison, table, spread))}}}")
        for keys in _blocks(table):
            lines += _tabular(table, keys)
        lines.append(r"\end{table}")
    return "\n".join(lines) + "\n"


def escape_latex(text: str) -> str:
    return str(_ENCODER.unicode_to_latex(_one_line(text)))


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _caveats(table: Table, notes: Sequence[str]) -> Iterator[str]:
    """As comments, since they are for the author."""
    for number, note in enumerate(notes, start=1):
        if keys := [
            key for key in table.columns if any(number in row.cells[key].notes for row in table.rows)
        ]:
            yield f"% {', '.join(keys)}: {_one_line(note)}"


def _caption(comparison: Comparison, table: Table, spread: str) -> str:
    most = max(table.samples.values())
    fewer = [f"{table.columns[key].name}: {count:,}" for key, count in table.samples.items() if count < most]
    sentences = [f"{comparison.title.rstrip('.')}.", f"{table.title}, on {most:,} samples."]
    if fewer:
        sentences.append(f"Some scores rest on fewer ({'; '.join(fewer)}).")
    cells = [cell for row in table.rows for cell in row.cells.values()]
    if any(cell.spread for cell in cells):
        sentences.append(spread)
    if comparison.has_several_seeds:
        seeds = {row.name: row.seeds for row in table.rows if row.seeds}
        each = "; ".join(f"{name}: {count}" for name, count in seeds.items())
        is_even = len(set(seeds.values())) == 1
        sentences.append(f"Seeds for each row: {max(seeds.values())}." if is_even else f"Seeds ({each}).")
    if any(cell.is_best for cell in cells):
        sentences.append("The best value is bold.")
    return " ".join(sentences)


def _blocks(table: Table) -> list[list[str]]:
    """The scores, in groups that each fit across the page."""
    room, used = LINE_CHARACTERS - max(len(row.name) for row in table.rows), 0
    blocks: list[list[str]] = []
    for key, column in table.columns.items():
        width = 2 + max(len(column.title), *(len(row.cells[key].text) + 1 for row in table.rows))
        if not blocks or used + width > room:
            blocks.append([])
            used = 0
        blocks[-1].append(key)
        used += width
    return blocks


def _tabular(table: Table, keys: Sequence[str]) -> Iterator[str]:
    yield rf"\par\smallskip\begin{{tabular}}{{l{'r' * len(keys)}}}"
    yield r"\toprule"
    yield " & ".join(["", *(escape_latex(table.columns[key].title) for key in keys)]) + r" \\"
    for _, rows in itertools.groupby(table.rows, key=lambda row: row.seeds is None):
        yield r"\midrule"
        for row in rows:
            # The braces keep a name that starts with [ or * from being read as part of the line above.
            name = ("" if row.seeds else r"\textit") + f"{{{escape_latex(row.name)}}}"
            yield " & ".join([name, *(_cell(row.cells[key]) for key in keys)]) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular}"


def _cell(cell: Cell) -> str:
    value = escape_latex(cell.value).replace("-", "$-$")
    spread = escape_latex(cell.spread).replace(r"\ensuremath{\pm}", r"$\pm$")  # As authors write it.
    return " ".join([rf"\textbf{{{value}}}" if cell.is_best else value, spread]).strip()
