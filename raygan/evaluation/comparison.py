"""The scores of some variants, each summarised over the seeds that it was trained with."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any, Self

from raygan.evaluation.columns import TASK_COLUMNS
from raygan.evaluation.scorecard import MODEL_ROW, Row, Score, Scorecard
from raygan.settings import Section


class ScoredRun(Section):
    folder: str
    seed: int | None  # Of its training. None for a model outside its run.
    scorecard: Scorecard


class Summary(Section):
    """One score of one row."""

    mean: float
    std_across_seeds: float | None  # The sample standard deviation of `values`. None for a single run.
    values: list[float]  # One for each run.
    std_within_run: float | None  # Over ten splits of one run's samples, averaged over the runs.
    samples: int  # For each run.
    notes: list[str]

    @classmethod
    def of(cls, scores: Sequence[Score]) -> Self:
        values = [score.value for score in scores]
        spreads = [score.spread for score in scores if score.spread is not None]
        return cls(
            mean=statistics.fmean(values),
            std_across_seeds=statistics.stdev(values) if len(values) > 1 else None,
            values=values,
            std_within_run=statistics.fmean(spreads) if spreads else None,
            samples=min(score.protocol["samples"] for score in scores),
            notes=list(dict.fromkeys(note for score in scores for note in score.notes)),
        )


Summaries = dict[str, dict[str, Summary]]  # By row and then by score.


class Comparison(Section):
    title: str
    tasks: dict[str, Summaries]
    references: dict[str, Summaries]  # By task: real photos, chance and the like. No seed affects them.
    runs: dict[str, list[ScoredRun]]  # By row.
    left_out: list[str]  # Why some scores are missing.

    @classmethod
    def of(cls, runs: Mapping[str, Sequence[ScoredRun]], title: str = "Comparison") -> Self:
        cards = [run.scorecard for own in runs.values() for run in own]
        tasks, references = {}, {}
        for task in TASK_COLUMNS:
            scored = {
                name: [run.scorecard.tasks[task][MODEL_ROW] for run in own if task in run.scorecard.tasks]
                for name, own in runs.items()
            }
            if rows := {name: _summarised(own) for name, own in scored.items() if any(own)}:
                tasks[task], references[task] = rows, _references(cards, task)
        return cls(
            title=title,
            tasks=tasks,
            references=references,
            runs={name: list(own) for name, own in runs.items()},
            left_out=list(dict.fromkeys(why for card in cards for why in card.left_out)),
        )

    @classmethod
    def of_cards(cls, cards: Mapping[str, Scorecard]) -> Self:
        """A row for each model."""
        return cls.of(
            {name: [ScoredRun(folder=name, seed=None, scorecard=card)] for name, card in cards.items()}
        )

    @property
    def has_several_seeds(self) -> bool:
        return any(len(own) > 1 for own in self.runs.values())

    def protocol(self, task: str, key: str) -> dict[str, Any]:
        """How a score was computed, which is the same for every run."""
        cards = (run.scorecard for own in self.runs.values() for run in own)
        rows = (card.tasks[task][MODEL_ROW] for card in cards if task in card.tasks)
        return next(row[key].protocol for row in rows if key in row)


def _summarised(runs: Sequence[Row]) -> dict[str, Summary]:
    keys = dict.fromkeys(key for row in runs for key in row)
    return {key: Summary.of([row[key] for row in runs if key in row]) for key in keys}


def _references(cards: Sequence[Scorecard], task: str) -> Summaries:
    """Every card has the same values, but only for the scores that apply to its model."""
    merged: dict[str, Row] = {}
    for card in cards:
        for name, row in card.tasks.get(task, {}).items():
            merged[name] = merged.get(name, {}) | row
    return {name: _summarised([row]) for name, row in merged.items() if name != MODEL_ROW}
