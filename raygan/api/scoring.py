"""`raygan.evaluate`."""

from typing import TYPE_CHECKING, Literal, TypedDict, Unpack

from raygan.api.arguments import Device, Location, Names, checked, listed, refuse_outside
from raygan.api.session import session

if TYPE_CHECKING:
    from raygan.cluster.scoring import ScoringOptions
    from raygan.evaluation.scorecard import Scorecard

MAX_SEED = 2**31 - 1
_NETWORKS = ("judge", "inception", "classifier", "dino", "clip")


class ScoreOptions(TypedDict, total=False):
    """The options of `raygan evaluate`. See docs/scores.md."""

    seed: int
    split: Literal["test", "validation"] | None
    tasks: Names | None
    truncation: float | None
    judge: Location | None
    inception: Location | None
    classifier: Location | None
    dino: Location | None
    clip: Location | None
    workers: int | None
    device: Device | None


@checked
def evaluate(
    model: Location,
    data: Location | None = None,
    *,
    samples: int | None = None,
    scores: Names | None = None,
    progress: bool = True,
    **options: Unpack[ScoreOptions],
) -> "Scorecard":
    """Score a run or a model, beside real photos and chance. `data` is the run's own by default.

    The result's `scores` has the model's values by task, as in `card.scores["text"]["fid"]`.
    """
    from raygan.cluster.scoring import score

    asked = scoring_options(data, samples, scores, options)
    with session(progress, asked.device) as status:
        _, (card,) = score([str(model)], asked, status)
    return card


def scoring_options(
    data: Location | None, samples: int | None, scores: Names | None, options: ScoreOptions
) -> "ScoringOptions":
    from raygan.cluster.scoring import ScoringOptions

    refuse_outside("seed", options.get("seed"), 0, MAX_SEED)
    refuse_outside("workers", options.get("workers"), 1)
    return ScoringOptions(
        data=None if data is None else str(data),
        samples=samples,
        seed=options.get("seed", 0),
        split=options.get("split"),
        scores=listed(scores),
        tasks=listed(options.get("tasks")),
        truncation=options.get("truncation"),
        sources={name: str(source) for name, source in options.items() if source and name in _NETWORKS},
        workers=options.get("workers"),
        device=options.get("device"),
    )
