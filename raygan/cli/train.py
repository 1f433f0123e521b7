"""`raygan train`."""

import contextlib
import math
import re
import signal
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raygan.cli.options import (
    CaptionColumn,
    Captioner,
    Captions,
    CaptionTemplate,
    Device,
    ImageColumn,
    LabelColumn,
    Overrides,
    Recipe,
    SizeName,
    SplitColumn,
)
from raygan.cli.status import StatusLine
from raygan.errors import RayganError, Stopped

if TYPE_CHECKING:
    from raygan.training.planning import TrainRequest, WorkerRange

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
    workers: Annotated[
        str | None,
        typer.Option(metavar="N|N-M", help="A number or a range. Default: one for each GPU, else one."),
    ] = None,
    device: Device = None,
    steps: Steps = None,
    seed: Seed = None,
    start: Annotated[str | None, typer.Option("--from", help="A model or a run to fine-tune.")] = None,
    resolution: Annotated[int | None, typer.Option(min=1, help="The pictures' side in pixels.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Fit all the phases into this much time.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Train nothing. Print each phase's images, time and memory.")
    ] = False,
    captions: Captions = None,
    image_column: ImageColumn = None,
    caption_column: CaptionColumn = None,
    label_column: LabelColumn = None,
    split_column: SplitColumn = None,
    caption_template: CaptionTemplate = None,
    captioner: Captioner = None,
) -> None:
    """Run every phase of a recipe. The same command again resumes."""
    asked = worker_range(workers)
    if minutes is not None and not 0 < minutes < math.inf:
        raise RayganError(f"--minutes is {minutes:g}. Give a number above 0.")
    if minutes and steps:
        raise RayganError("--minutes and --steps both set the run's length. Leave one out.")
    from raygan.data.sources import Hints
    from raygan.training.planning import TrainRequest

    settings = changes(overrides, steps, seed) | ({"pretrained.model": start} if start else {})
    hints = Hints(
        captions, image_column, caption_column, label_column, split_column, caption_template, captioner
    )
    request = TrainRequest(
        recipe, data, out, size, asked, settings, device, hints, resolution=resolution, minutes=minutes
    )
    if dry_run:
        from raygan.cluster import launch

        with StatusLine() as status:
            lines = launch.dry_run(request, status)
        print("\n".join(lines))
    elif train_with_status(request):
        print(f"The model is in {out.rstrip('/')}/model, and sample sheets are in {out.rstrip('/')}/samples.")
    else:
        print(f"The encoders are in {out.rstrip('/')}/encoders.")


def worker_range(workers: str | int | None) -> "WorkerRange | None":
    if workers is None:
        return None
    match = re.fullmatch(r"(\d{1,4})(?:\s*[-:]\s*(\d{1,4}))?", str(workers).strip())
    if not (match and 1 <= int(match[1]) <= int(match[2] or match[1])):
        raise RayganError(f"--workers is {workers}. Give a number from 1, or a range such as 2-8.")
    from raygan.training.planning import WorkerRange

    return WorkerRange(int(match[1]), int(match[2] or match[1]))


def changes(overrides: list[str] | None, steps: int | None, seed: int | None) -> dict[str, Any]:
    from raygan.recipes import parse_overrides

    flags = {name: value for name, value in {"max_steps": steps, "seed": seed}.items() if value is not None}
    return parse_overrides(overrides or ()) | flags


def train_with_status(request: "TrainRequest") -> bool:
    """Whether the run went far enough to have a model."""
    from raygan.cluster import launch

    with resumable() as status:
        return launch.train(request, status).model_folder.exists()


@contextlib.contextmanager
def resumable() -> Iterator[StatusLine]:
    try:
        with StatusLine() as status:
            yield status
    except KeyboardInterrupt as stop:
        is_saved = isinstance(stop, Stopped) and stop.is_saved
        state, place = ("Saved and stopped", "here") if is_saved else ("Stopped", "the last checkpoint")
        print(f"{state}. The same command resumes from {place}.", file=sys.stderr)
        raise typer.Exit(128 + (stop.signal if isinstance(stop, Stopped) else signal.SIGINT)) from None
