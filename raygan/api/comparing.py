"""`raygan.compare` and `raygan.ablate`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from raygan.api.arguments import Device, Location, Names, Size, checked, overrides, worker_range
from raygan.api.scoring import ScoreOptions, scoring_options
from raygan.api.session import session

if TYPE_CHECKING:
    from raygan.evaluation.comparison import Comparison


@checked
def compare(
    runs: Sequence[Location] | Mapping[str, Sequence[Location] | Location],
    out: Location | None = None,
    *,
    csv: Location | None = None,
    latex: Location | None = None,
    data: Location | None = None,
    samples: int | None = None,
    scores: Names | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **options: Unpack[ScoreOptions],
) -> "Comparison":
    """Score models on the same samples, and write an HTML report to `out` and tables to `csv` and `latex`.

    In a list, runs that differ only in their seed become one row, with the mean and deviation across seeds.
    A dictionary gives each row's name and its runs.
    """
    from raygan.cluster import comparing

    rows: Sequence[str] | Mapping[str, Sequence[str]]
    rows = {name: _texts(own) for name, own in runs.items()} if isinstance(runs, Mapping) else _texts(runs)
    asked = scoring_options(data, samples, scores, options)
    with session(progress, asked.device) as status:
        return comparing.compare(rows, comparing.Outputs(out, csv, latex, overwrite), asked, status)


@checked
def ablate(
    name: Location,
    data: Location,
    out: Location,
    *,
    seeds: int = 1,
    repeats: int = 0,
    size: Size | None = None,
    steps: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    device: Device | None = None,
    samples: int | None = None,
    scores: Names | None = None,
    csv: Location | None = None,
    latex: Location | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> "Comparison":
    """Train an ablation's rows on `seeds` seeds each, and compare them. The same call again resumes.

    `name` is a built-in ablation's, or a file. `out` gets the runs and `report.html`.
    """
    from raygan.cluster import ablating
    from raygan.cluster.comparing import Outputs
    from raygan.training.planning import TrainRequest

    fixed = overrides(settings, steps, seed)
    request = TrainRequest(str(name), str(data), str(out), size, worker_range(workers), fixed, device)
    asked = scoring_options(None, samples, scores, {"workers": workers, "device": device})
    with session(progress, device) as status:
        return ablating.ablate(request, Outputs(None, csv, latex, overwrite), asked, status, seeds, repeats)


def _texts(runs: Sequence[Location] | Location) -> list[str]:
    return [str(run) for run in runs] if isinstance(runs, list) else [str(runs)]
