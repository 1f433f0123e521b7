import shlex
from typing import Annotated

import typer

import raygan
from raygan.api.sweeping import trial_table
from raygan.cli.options import Device, Overrides, settings_of
from raygan.cli.train import Data, OpenSize, Seed, Steps, resumable


def tune(
    sweep: Annotated[str, typer.Argument(help="A built-in sweep, such as loss_weights, or a sweep file.")],
    data: Data,
    out: Annotated[str, typer.Option(help="The sweep's folder.")],
    overrides: Overrides = None,
    size: OpenSize = None,
    steps: Steps = None,
    seed: Seed = None,
    trials: Annotated[int | None, typer.Option(min=1, help="Default: the file's.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="For each trial. Default: the file's.")] = None,
    device: Device = None,
    recipe: Annotated[str | None, typer.Option(help="Default: the file's.")] = None,
) -> None:
    """Search a recipe's settings. The same command again resumes."""
    from rich.console import Console

    from raygan.tune import results

    with resumable():
        ranking = raygan.sweep(
            sweep,
            data,
            out,
            size=size,
            steps=steps,
            seed=seed,
            settings=settings_of(overrides),
            trials=trials,
            recipe=recipe,
            workers=workers,
            device=device,
        ).trials
    Console(markup=False, highlight=False, emoji=False, width=200).print(trial_table(ranking))
    folder = out.rstrip("/")
    print("", *results.summary(ranking), sep="\n")
    best = ["raygan", "train", f"{folder}/{results.BEST}", "--data", data, "--out", f"{folder}-best"]
    print(f"The report is {folder}/{results.REPORT}. To train the best:\n  {shlex.join(best)}")
