"""`raygan ablate`."""

from typing import Annotated

import typer

from raygan.cli.options import AsJson, Device, Overrides, Workers
from raygan.cli.scores import Samples, Scores, listed
from raygan.cli.tables import Csv, Latex, Overwrite, print_comparison
from raygan.cli.train import Data, OpenSize, Seed, Steps, changes, resumable, worker_range


def ablate(
    name: Annotated[
        str, typer.Argument(help="dm-manigan, ecagan, capsule, contrastive, text-edit, or a file.")
    ],
    data: Data,
    out: Annotated[str, typer.Option(help="The folder for the runs and the report.")],
    overrides: Overrides = None,
    size: OpenSize = None,
    workers: Workers = None,
    device: Device = None,
    steps: Steps = None,
    seed: Seed = None,
    seeds: Annotated[
        int, typer.Option(min=1, help="Train every row on this many seeds, from --seed up.")
    ] = 1,
    repeats: Annotated[int, typer.Option(min=0, help="Train only the first row this many more times.")] = 0,
    samples: Samples = None,
    scores: Scores = None,
    csv: Csv = None,
    latex: Latex = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Train the rows of a paper's ablation, and compare them. The same command again resumes."""
    from raygan.cluster import ablating
    from raygan.cluster.comparing import Outputs
    from raygan.cluster.scoring import ScoringOptions
    from raygan.training.planning import TrainRequest

    request = TrainRequest(
        name, data, out, size, worker_range(workers), changes(overrides, steps, seed), device
    )
    report = f"{out.rstrip('/')}/{ablating.REPORT}"
    options = ScoringOptions(samples=samples, scores=listed(scores), workers=workers, device=device)
    with resumable() as status:
        outputs = Outputs(report, csv, latex, overwrite)
        comparison = ablating.ablate(request, outputs, options, status, seeds, repeats)
    print_comparison(comparison, as_json, report)
