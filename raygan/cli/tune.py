import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from raygan.cli.options import Device, Overrides
from raygan.cli.train import Data, OpenSize, Seed, Steps, changes, resumable

if TYPE_CHECKING:
    from rich.table import Table

    from raygan.tune.trial_store import Trial, TrialStore

LIVE_ROWS = 20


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

    from raygan.training.planning import TrainRequest
    from raygan.tune import results, running
    from raygan.tune.sweep import Sweep

    asked = Sweep.read(sweep, {"trials": trials, "workers": workers, "recipe": recipe})
    request = TrainRequest(
        asked.recipe, data, out, size, overrides=changes(overrides, steps, seed), device=device
    )
    ended: set[int] = set()

    def show(trial_store: "TrialStore") -> None:
        ranking = trial_store.ranking()
        for trial, row in zip(ranking, results.table(ranking)[1:], strict=True):
            if trial.status != "running" and trial.number not in ended:
                ended.add(trial.number)
                status.log(f"trial {'  '.join(row)}")
        status.display(_table(ranking[:LIVE_ROWS]))

    with resumable() as status:
        ranking = running.tune(asked, request, status, show).ranking()
    Console(markup=False, highlight=False, emoji=False, width=200).print(_table(ranking))
    folder = out.rstrip("/")
    print("", *results.summary(ranking), sep="\n")
    best = ["raygan", "train", f"{folder}/{results.BEST}", "--data", data, "--out", f"{folder}-best"]
    print(f"The report is {folder}/{results.REPORT}. To train the best:\n  {shlex.join(best)}")


def _table(trials: "list[Trial]") -> "Table":
    from rich.table import Table

    from raygan.tune import results

    header, *rows = results.table(trials)
    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    return table
