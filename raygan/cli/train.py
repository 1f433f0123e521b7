"""`raygan train` and `raygan ablate`."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raygan.cli.options import Overrides, Recipe, SizeName, Workers
from raygan.cli.scores import Samples, Scores, listed, print_scores
from raygan.cli.status import StatusLine

if TYPE_CHECKING:
    from raygan.training.planning import Request

Data = Annotated[str, typer.Option(help="A store, or any source that `prepare` reads.")]
OpenSize = Annotated[SizeName | None, typer.Option(help="Default: paper with a GPU or a cluster, else tiny.")]
Steps = Annotated[int | None, typer.Option(min=1, help="The most steps that each phase takes.")]
Seed = Annotated[int | None, typer.Option(help="Fixes the first weights, samples and noise. Default: 0.")]


def train(
    recipe: Recipe,
    data: Data,
    out: Annotated[str, typer.Option(help="The run folder.")],
    overrides: Overrides = None,
    size: OpenSize = None,
    workers: Workers = None,
    steps: Steps = None,
    seed: Seed = None,
) -> None:
    """Run every phase of a recipe. The same command again resumes."""
    from raygan.training.planning import Request

    if train_with_status(Request(recipe, data, out, size, workers, changes(overrides, steps, seed))):
        print(f"The model is in {out.rstrip('/')}/model, and sample sheets are in {out.rstrip('/')}/samples.")
    else:
        print(f"The encoders are in {out.rstrip('/')}/encoders.")


def ablate(
    name: Annotated[
        str, typer.Argument(help="dm-manigan, ecagan, capsule, contrastive, text-edit, or a file.")
    ],
    data: Data,
    out: Annotated[str, typer.Option(help="The folder for the runs and the report.")],
    overrides: Overrides = None,
    size: OpenSize = None,
    workers: Workers = None,
    steps: Steps = None,
    seed: Seed = None,
    repeats: Annotated[int, typer.Option(min=0, help="Train the first row this many more times.")] = 0,
    samples: Samples = None,
    scores: Scores = None,
) -> None:
    """Train the rows of a paper's ablation, and compare them. The same command again resumes."""
    from raygan.cluster import ablating
    from raygan.cluster.scoring import Asked
    from raygan.training.planning import Request

    request = Request(name, data, out, size, workers, changes(overrides, steps, seed))
    with resumable() as status:
        cards = ablating.ablate(
            request, repeats, Asked(samples=samples, scores=listed(scores), workers=workers), status
        )
    print_scores(cards)
    print(f"\nThe report is {out.rstrip('/')}/{ablating.REPORT}.")


def changes(overrides: list[str] | None, steps: int | None, seed: int | None) -> dict[str, Any]:
    from raygan.recipes import parse_overrides

    flags = {name: value for name, value in {"max_steps": steps, "seed": seed}.items() if value is not None}
    return parse_overrides(overrides or ()) | flags


def train_with_status(request: "Request") -> bool:
    """Whether the run went far enough to have a model."""
    from raygan.cluster import launch

    with resumable() as status:
        return "synthesis" in launch.train(request, status).settings.phases


@contextlib.contextmanager
def resumable() -> Iterator[StatusLine]:
    try:
        with StatusLine() as status:
            yield status
    except KeyboardInterrupt:
        print("Stopped. The same command resumes from the last checkpoint.", file=sys.stderr)
        raise typer.Exit(130) from None
