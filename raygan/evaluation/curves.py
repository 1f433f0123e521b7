"""A report's training curves. No line crosses a change of phase, since what is measured changes there."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from raygan.evaluation.explanations import CURVES
from raygan.evaluation.figures import Panel, Series, panel_chart

MAX_POINTS = 400
Metrics = Sequence[Mapping[str, Any]]  # The lines of a run's metrics.jsonl.
Rows = Mapping[str, Sequence[Metrics]]  # Each row's runs.
_MINUTES = "minutes of training, over all phases"


class Chart(NamedTuple):
    title: str
    meaning: str
    source: str
    rows: list[str]  # Those that have a line in it.


def phases_of(rows: Rows) -> list[str]:
    """All the runs' phases, in an order that agrees with each run's."""
    phases: list[str] = []
    for metrics in (metrics for runs in rows.values() for metrics in runs):
        place = 0
        for phase in dict.fromkeys(line["phase"] for line in metrics):
            if phase not in phases:
                phases.insert(place, phase)
            place = phases.index(phase) + 1
    return phases


def validation_charts(rows: Rows) -> list[Chart]:
    """A chart for each validation score, with a panel for each phase."""
    charts, logged = (
        [],
        {key for runs in rows.values() for metrics in runs for line in metrics for key in line},
    )
    has_both_tasks = {"validation/text_score", "validation/edit_score"} <= logged
    for name, (title, meaning) in CURVES.items():
        if name.endswith("_score") and not has_both_tasks:
            continue
        key = f"validation/{name}"
        panels = {f"{phase} phase": _panel(rows, phase, key.__eq__) for phase in phases_of(rows)}
        charts += _chart(title, meaning, panels, rows, sharey=True, marker="o", markersize=3.5)
    return charts


def loss_charts(rows: Rows) -> list[Chart]:
    """A chart for each phase. Each loss is the sum of its terms."""
    charts = []
    for phase in phases_of(rows):
        own = _panel(rows, phase, lambda key: key.startswith("loss/") and "discriminator" not in key)
        opposed = _panel(rows, phase, lambda key: key.startswith("loss/") and "discriminator" in key)
        if opposed:
            panels = {"generator or corrector": own, "discriminators": opposed}
            meaning = "The two sides compete, so lower is not better. Look only for a sudden jump."
            charts += _chart(f"{phase} losses", meaning, panels, rows)
        else:
            meaning = "What this phase minimises. It should fall and level off."
            charts += _chart(f"{phase} loss ↓", meaning, {"": own}, rows)
    return charts


def _panel(rows: Rows, phase: str, is_term: Callable[[str], bool]) -> Panel:
    """For each run, the sum of the chosen terms against time."""
    panel: dict[str, list[Series]] = defaultdict(list)
    for name, runs in rows.items():
        for metrics in runs:
            points = [
                (line["seconds"] / 60, sum(terms))
                for line in metrics
                if line["phase"] == phase and (terms := [line[key] for key in line if is_term(key)])
            ]
            if points:
                kept = points[:: (-len(points) // MAX_POINTS)]  # From the end, so that the last one is kept.
                panel[name].append(([x for x, _ in kept], [y for _, y in kept]))
    return panel


def _chart(title: str, meaning: str, panels: Mapping[str, Panel], rows: Rows, **options: Any) -> list[Chart]:
    """Empty if there is nothing to draw."""
    drawn = {name: panel for name, panel in panels.items() if panel}
    shown = [name for name in rows if any(name in panel for panel in drawn.values())]
    return (
        [Chart(title, meaning, panel_chart(drawn, _MINUTES, list(rows), **options), shown)] if drawn else []
    )
