"""`raygan train`."""

import contextlib
import signal
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

import raygan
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
    settings_of,
)
from raygan.errors import Stopped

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
    with contextlib.nullcontext() if dry_run else resumable():
        run = raygan.train(
            recipe,
            data,
            out,
            size=size,
            steps=steps,
            seed=seed,
            settings=settings_of(overrides),
            start=start,
            resolution=resolution,
            minutes=minutes,
            workers=workers,
            device=device,
            dry_run=dry_run,
            captions=captions,
            image_column=image_column,
            caption_column=caption_column,
            label_column=label_column,
            split_column=split_column,
            caption_template=caption_template,
            captioner=captioner,
        )
    folder = out.rstrip("/")
    if run.model:
        print(f"The model is in {folder}/model, and sample sheets are in {folder}/samples.")
    elif not dry_run:
        print(f"The encoders are in {folder}/encoders.")


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as stop:
        is_saved = isinstance(stop, Stopped) and stop.is_saved
        state, place = ("Saved and stopped", "here") if is_saved else ("Stopped", "the last checkpoint")
        print(f"{state}. The same command resumes from {place}.", file=sys.stderr)
        raise typer.Exit(128 + (stop.signal if isinstance(stop, Stopped) else signal.SIGINT)) from None
