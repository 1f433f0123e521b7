"""A comparison laid out as tables, for the terminal, the report and LaTeX."""

from collections.abc import Mapping
from typing import NamedTuple

from raygan.evaluation.columns import COLUMNS, TASK_COLUMNS, Column
from raygan.evaluation.comparison import Comparison, Summaries, Summary

TASK_TITLES = {
    "text": "From the caption alone",
    "edit": "Editing a photo toward another caption",
    "redraw": "Redrawing a photo from its own caption",
}
ACROSS_SEEDS = "Each score is the mean ± the sample standard deviation across training seeds."
WITHIN_RUN = (
    "In parentheses is the standard deviation within one run, over ten splits of its samples. "
    "It does not show how much another training seed would differ."
)


class Cell(NamedTuple):
    value: str = ""
    spread: str = ""
    notes: tuple[int, ...] = ()  # Counted from 1.
    samples: int = 0
    is_best: bool = False

    @property
    def text(self) -> str:
        return f"{self.value} {self.spread}".strip()


class TableRow(NamedTuple):
    name: str
    seeds: int | None  # None for a reference row.
    cells: dict[str, Cell]


class Table(NamedTuple):
    task: str
    columns: dict[str, Column]
    rows: list[TableRow]

    @property
    def title(self) -> str:
        return TASK_TITLES[self.task]

    @property
    def samples(self) -> dict[str, int]:
        """How many of a model's samples each score rests on."""
        models = [row for row in self.rows if row.seeds]
        return {key: max(row.cells[key].samples for row in models) for key in self.columns}


class Tables(NamedTuple):
    tables: list[Table]
    spread: str  # What the spreads in the cells are. Empty if there are none.
    notes: list[str]


def tabulate(comparison: Comparison) -> Tables:
    """A table for each task. They show one kind of spread: across seeds if any row has several."""
    notes, across_seeds = dict[str, int](), comparison.has_several_seeds

    def cells(scores: Mapping[str, Summary], keys: list[str], best: Mapping[str, str]) -> dict[str, Cell]:
        found = dict.fromkeys(keys, Cell())
        for key in (key for key in keys if key in scores):
            score, form = scores[key], COLUMNS[key].form
            value, numbers = (
                f"{score.mean:{form}}",
                (notes.setdefault(n, len(notes) + 1) for n in score.notes),
            )
            spread = _spread(score, form, across_seeds)
            found[key] = Cell(value, spread, tuple(sorted(numbers)), score.samples, value == best.get(key))
        return found

    tables = []
    for task, models in comparison.tasks.items():
        keys = [key for key in TASK_COLUMNS[task] if any(key in own for own in models.values())]
        best = {key: _best(models, key) for key in keys}
        rows = [
            TableRow(name, max(len(score.values) for score in own.values()), cells(own, keys, best))
            for name, own in models.items()
        ]
        rows += [
            TableRow(name, None, cells(own, keys, {})) for name, own in comparison.references[task].items()
        ]
        tables.append(Table(task, {key: COLUMNS[key] for key in keys}, rows))
    has_spread = any(cell.spread for table in tables for row in table.rows for cell in row.cells.values())
    return Tables(tables, (ACROSS_SEEDS if across_seeds else WITHIN_RUN) if has_spread else "", list(notes))


def _spread(score: Summary, form: str, across_seeds: bool) -> str:
    if across_seeds:
        return "" if score.std_across_seeds is None else f"± {score.std_across_seeds:{form}}"
    return "" if score.std_within_run is None else f"({score.std_within_run:{form}})"


def _best(models: Summaries, key: str) -> str:
    """The best mean as it is shown. Empty if all look the same."""
    column, means = COLUMNS[key], [own[key].mean for own in models.values() if key in own]
    low, high = (f"{pick(means):{column.form}}" for pick in (min, max))
    return "" if low == high else high if column.higher_is_better else low
