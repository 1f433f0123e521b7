"""`raygan.sweep`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from raygan.api.arguments import Device, Location, Size, checked, overrides
from raygan.api.session import session

if TYPE_CHECKING:
    from rich.table import Table

    from raygan.tune.trial_store import Trial, TrialStore

LIVE_ROWS = 20


@dataclass(frozen=True)
class SweepResult:
    path: str
    best: "Trial"
    best_recipe: str  # A recipe file with the best trial's values, for `train`.
    report: str
    trials: "list[Trial]" = field(repr=False)  # The best first.


@checked
def sweep(
    search: Location | Mapping[str, Any],
    data: Location,
    out: Location,
    *,
    size: Size | None = None,
    steps: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    trials: int | None = None,
    recipe: Location | None = None,
    workers: int | None = None,
    device: Device | None = None,
    progress: bool = True,
) -> SweepResult:
    """Search a recipe's settings, as `raygan tune` does. The same call again resumes.

    `search` is a built-in sweep's name, a sweep file, or a dictionary with such a file's content.
    `settings` holds for every trial. `trials`, `recipe` and `workers` replace the sweep's own.
    """
    from raygan.training.planning import TrainRequest
    from raygan.tune import results, running
    from raygan.tune.sweep import Sweep

    flags = {"trials": trials, "workers": workers, "recipe": recipe}
    asked = Sweep.read(search if isinstance(search, Mapping) else str(search), flags)
    fixed = overrides(settings, steps, seed)
    request = TrainRequest(asked.recipe, str(data), str(out), size, overrides=fixed, device=device)
    ended: set[int] = set()

    def show(trial_store: "TrialStore") -> None:
        ranking = trial_store.ranking()
        for trial, row in zip(ranking, results.table(ranking)[1:], strict=True):
            if trial.status != "running" and trial.number not in ended:
                ended.add(trial.number)
                status.log(f"trial {'  '.join(row)}")
        status.display(trial_table(ranking[:LIVE_ROWS]))

    with session(progress, device) as status:
        trial_store = running.tune(asked, request, status, show)
    folder, best = trial_store.folder, trial_store.best()
    assert best is not None  # Or `tune` has raised.
    return SweepResult(
        str(folder), best, str(folder / results.BEST), str(folder / results.REPORT), trial_store.ranking()
    )


def trial_table(trials: "list[Trial]") -> "Table":
    from rich.table import Table

    from raygan.tune import results

    header, *rows = results.table(trials)
    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    return table
