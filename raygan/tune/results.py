"""A sweep's results: best.yaml, the report and a summary."""

import base64
from collections.abc import Sequence
from typing import Any, get_args

import yaml

from raygan import recipes
from raygan.errors import RayganError
from raygan.evaluation.figures import chart
from raygan.evaluation.report import PAGES
from raygan.files import write_atomically
from raygan.recipes.declared import may_change
from raygan.recipes.layers import SWEEP_RESULT
from raygan.settings import Size, flatten
from raygan.tune.sweep import SearchSpace
from raygan.tune.trial_store import Trial, TrialStore

BEST, REPORT = "best.yaml", "report.html"
_RUNG_NAMES = {1: ["at the end"], 3: ["after a ninth", "after a third", "at the end"]}


def write(space: SearchSpace, trial_store: TrialStore) -> None:
    ranking, best = trial_store.ranking(), trial_store.best()
    sheets = {trial.number: trial_store.sheets(trial.number) for trial in ranking}
    page = PAGES.get_template("sweep.html").render(
        title=f"Sweep of {space.base.recipe} at {space.size} size",
        summary=summary(ranking),
        table=table(ranking),
        charts={name: _chart(space, name, ranking) for name in space.dimensions},
        trials=ranking,
        sheets={
            number: base64.b64encode(own[-1].read_bytes()).decode() for number, own in sheets.items() if own
        },
    )
    write_atomically(trial_store.folder / REPORT, page.encode())
    if best is None:
        raise RayganError(
            f"No trial ran to its end. {trial_store.folder / REPORT} says why. Narrow the search."
        )
    write_atomically(trial_store.folder / BEST, _recipe(space, best).encode())


def table(trials: Sequence[Trial]) -> list[list[str]]:
    """The header, and then a row for each trial."""
    rows = [["trial", *(trials[0].values if trials else ()), "scores by rung", "status"]]
    for trial in trials:
        label = str(trial.number) if trial.number else "0 (recipe)"
        scores = " ".join(f"{score:.3f}" for score in trial.scores)
        rows.append([label, *map(str, trial.values.values()), scores, trial.status])
    return rows


def summary(ranking: Sequence[Trial]) -> list[str]:
    finished = [trial for trial in ranking if trial.status == "finished"]
    taken, full = sum(trial.steps for trial in ranking), sum(trial.full_steps for trial in ranking)
    lines = [
        f"{len(ranking)} trials took {taken:,} steps, {taken / max(full, 1):.0%} of running them all out."
    ]
    own = next((f"{trial.scores[-1]:.3f}" for trial in finished if trial.number == 0), "no score")
    if finished:
        lines.append(
            f"Trial {finished[0].number} is best, with {finished[0].scores[-1]:.3f}. "
            f"The recipe's own values have {own}."
        )
    return lines


def _chart(space: SearchSpace, name: str, trials: Sequence[Trial]) -> str:
    rungs = max(len(trial.scores) for trial in trials)
    labels = _RUNG_NAMES[3 if space.sweep.stops_early else 1][:rungs]
    dimension, series = space.dimensions[name], {}
    is_number = all(type(trial.values[name]) in (int, float) for trial in trials)
    for rung, label in enumerate(labels):
        reached = [trial for trial in trials if len(trial.scores) > rung]
        values = [trial.values[name] if is_number else str(trial.values[name]) for trial in reached]
        series[label] = (values, [trial.scores[rung] for trial in reached])
    return chart(
        series, name, labels, marker="o", linestyle="none", xscale="log" if dimension.log else "linear"
    )


def _recipe(space: SearchSpace, best: Trial) -> str:
    """Leaves out the settings that were only for the sweep: lengths, logging, scoring and the seed."""
    fixed = {
        name: value
        for name, value in space.sweep.settings.items()
        if not (may_change(name) or name.startswith("validation.") or name == "seed")
    }
    document: dict[str, Any] = {
        "description": f"{SWEEP_RESULT}: trial {best.number}",
        "extends": space.sweep.recipe,
        **space.design,
    }
    for size in get_args(Size):
        values = dict(best.values if best.number else {})
        if size != space.size:
            own = flatten(recipes.resolve(space.sweep.recipe, size, space.design).model_dump())
            for name in (name for name in values if space.sweep.search[name].relative):
                values[name] = space.rounded(name, values[name] / space.baseline[name] * own.get(name, 0))
        document[f"at_{size}_size"] = (fixed if size == space.size else {}) | space.tied(values)
    comment = f"# Measured at {space.size} size. The other size's values are carried over, untried.\n"
    return comment + yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
