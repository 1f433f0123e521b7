"""`raygan compare`: one self-contained HTML page about some models."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import jinja2

from raygan.evaluation import curves, explanations, galleries
from raygan.evaluation.candidates import Candidate
from raygan.evaluation.comparison import Comparison
from raygan.evaluation.eval_set import EvalData
from raygan.evaluation.figures import embedded, heat_scale, line_style
from raygan.evaluation.tables import tabulate

# Strings near the top of pages/comparison.html. Keep them there, so that older reports are recognised too.
_MARKS = (
    b"default-src 'none'; img-src data:",
    b".strip.words .picture",
    b"the same captions, seeds and ",
)
PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("raygan", "pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
PAGES.filters["embedded"] = embedded
PAGES.filters["thousands"] = "{:,}".format


class Entry(NamedTuple):
    """A scored model. Outside its run, it has neither metrics nor settings."""

    candidate: Candidate
    metrics: curves.Metrics
    settings: Mapping[str, Any]  # By their dotted names.


def render(comparison: Comparison, entries: Mapping[str, Entry], data: EvalData) -> str:
    """`entries` is by the folder of each of the comparison's runs."""
    rows = {name: [entries[run.folder] for run in runs] for name, runs in comparison.runs.items()}
    shown = {name: own[0].candidate for name, own in rows.items()}
    metrics = {name: [entry.metrics for entry in own] for name, own in rows.items()}
    return PAGES.get_template("comparison.html").render(
        title=comparison.title,
        comparison=comparison,
        data=data,
        about=explanations,
        scores=tabulate(comparison),
        each_run=tabulate(_run_by_run(comparison)) if comparison.has_several_seeds else None,
        minutes={name: [own[-1]["seconds"] / 60 for own in runs if own] for name, runs in metrics.items()},
        differences=_differences({name: own[0].settings for name, own in rows.items() if own[0].settings}),
        styles={name: line_style(number) for number, name in enumerate(rows)},
        phases=curves.phases_of(metrics),
        validation_charts=curves.validation_charts(metrics),
        loss_charts=curves.loss_charts(metrics),
        generated=galleries.generated(shown, data),
        edited=galleries.edited(shown, data),
        stages={name: galleries.stage_examples(own.model, data) for name, own in shown.items()},
        heat_scale=heat_scale(),
        full_change=galleries.FULL_CHANGE,
    )


def is_comparison(head: bytes) -> bool:
    """Whether a file that starts so is a report that `render` wrote."""
    return all(mark in head for mark in _MARKS)


def _run_by_run(comparison: Comparison) -> Comparison:
    runs = {}
    for name, own in comparison.runs.items():
        seeds = {run.seed for run in own} - {None}
        for run in own:
            runs[f"{name}, seed {run.seed}" if len(seeds) == len(own) else f"{name}: {run.folder}"] = [run]
    return Comparison.of(runs)


def _differences(settings: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """For each setting on which the rows disagree, the value of each row that has it."""
    values: dict[str, dict[str, Any]] = defaultdict(dict)
    for row, own in settings.items():
        for name, value in own.items():
            values[name][row] = value
    return {
        name: own
        for name, own in values.items()
        if len(own) < len(settings) or len(set(map(repr, own.values()))) > 1
    }
