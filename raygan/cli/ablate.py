"""`raygan ablate`."""

from typing import Annotated

import typer

from raygan.cli.options import Device, Overrides, Workers
from raygan.cli.scores import Overwrite, Samples, Scores, listed, print_scores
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
    repeats: Annotated[int, typer.Option(min=0, help="Train the first row this many more times.")] = 0,
    samples: Samples = None,
    scores: Scores = None,
    overwrite: Overwrite = False,
) -> None:
    """Train the rows of a paper's ablation, and compare them. The same command again resumes."""
    from raygan.cluster import ablating
    from raygan.cluster.scoring import ScoringOptions
    from raygan.training.planning import TrainRequest

    request = TrainRequest(
        name, data, out, size, worker_range(workers), changes(overrides, steps, seed), device
    )
    with resumable() as status:
        options = ScoringOptions(
            samples=samples, scores=listed(scores), workers=workers, device=device, overwrite=overwrite
        )
        cards = ablating.ablate(request, repeats, options, status)
    print_scores(cards)
    print(f"\nThe report is {out.rstrip('/')}/{ablating.REPORT}.")
