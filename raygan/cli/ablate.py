"""`raygan ablate`."""

from typing import Annotated

import typer

import raygan
from raygan.cli.options import AsJson, Device, Overrides, Workers, settings_of
from raygan.cli.scores import Samples, Scores
from raygan.cli.tables import Csv, Latex, Overwrite, print_comparison
from raygan.cli.train import Data, OpenSize, Seed, Steps, resumable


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
    from raygan.cluster.ablating import REPORT

    with resumable():
        comparison = raygan.ablate(
            name,
            data,
            out,
            seeds=seeds,
            repeats=repeats,
            size=size,
            steps=steps,
            seed=seed,
            settings=settings_of(overrides),
            workers=workers,
            device=device,
            samples=samples,
            scores=scores,
            csv=csv,
            latex=latex,
            overwrite=overwrite,
        )
    print_comparison(comparison, as_json, f"{out.rstrip('/')}/{REPORT}")
