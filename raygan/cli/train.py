import sys
from typing import TYPE_CHECKING, Annotated

import typer

from raygan.cli.options import Overrides, Recipe, SizeName
from raygan.cli.status import StatusLine

if TYPE_CHECKING:
    from raygan.training.planning import Request


def train(
    recipe: Recipe,
    data: Annotated[str, typer.Option(help="A store, or any source that `prepare` reads.")],
    out: Annotated[str, typer.Option(help="The run folder.")],
    overrides: Overrides = None,
    size: Annotated[
        SizeName | None, typer.Option(help="Default: paper with a GPU or a cluster, else tiny.")
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Default: one for each GPU, else one.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="The most steps that each phase takes.")] = None,
    seed: Annotated[
        int | None, typer.Option(help="Fixes the first weights, samples and noise. Default: 0.")
    ] = None,
) -> None:
    """Run every phase of a recipe. The same command again resumes."""
    from raygan.recipes import parse_overrides
    from raygan.training.planning import Request

    flags = {name: value for name, value in {"max_steps": steps, "seed": seed}.items() if value is not None}
    train_with_status(Request(recipe, data, out, size, workers, parse_overrides(overrides or ()) | flags))
    print(f"The model is in {out.rstrip('/')}/model, and sample sheets are in {out.rstrip('/')}/samples.")


def train_with_status(request: "Request") -> None:
    from raygan.cluster import launch

    try:
        with StatusLine() as status:
            launch.train(request, status)
    except KeyboardInterrupt:
        print("Stopped. The same command resumes from the last checkpoint.", file=sys.stderr)
        raise typer.Exit(130) from None
