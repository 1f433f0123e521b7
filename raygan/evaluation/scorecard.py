"""Scores with their protocols."""

from typing import Any

from raygan.settings import Section

MODEL_ROW = "model"


class Score(Section):
    title: str
    value: float
    spread: float | None  # The standard deviation over ten splits of the samples.
    text: str  # The value and its spread, rounded.
    notes: list[str]  # Caveats, such as too few samples.
    protocol: dict[str, Any]


Row = dict[str, Score]


class Scorecard(Section):
    model: dict[str, Any]
    data: dict[str, Any]
    # By task and then by row. A score that was obtained with a photo is never under `text`.
    tasks: dict[str, dict[str, Row]]
    left_out: list[str]  # Why some scores are missing.

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        """The model's own values, by task and then by name."""
        return {
            task: {name: score.value for name, score in rows[MODEL_ROW].items()}
            for task, rows in self.tasks.items()
        }
