"""`raygan compare`."""

from typing import Annotated

import typer

import raygan
from raygan.cli.options import AsJson, Device, Truncation, Workers
from raygan.cli.scores import (
    Classifier,
    Clip,
    Data,
    Dino,
    Inception,
    Judge,
    Samples,
    Scores,
    Seed,
    Split,
    Tasks,
)
from raygan.cli.tables import Csv, Latex, Overwrite, print_comparison


def compare(
    runs: Annotated[list[str], typer.Argument(help="Run folders or model folders.")],
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the report to this .html file.")
    ] = None,
    csv: Csv = None,
    latex: Latex = None,
    data: Data = None,
    samples: Samples = None,
    seed: Seed = 0,
    split: Split = None,
    scores: Scores = None,
    tasks: Tasks = None,
    truncation: Truncation = None,
    judge: Judge = None,
    inception: Inception = None,
    classifier: Classifier = None,
    dino: Dino = None,
    clip: Clip = None,
    workers: Workers = None,
    device: Device = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Compare models in tables and a report.

    Runs that differ only in their seed become one row, with the mean and deviation across seeds.
    """
    comparison = raygan.compare(
        runs,
        out,
        csv=csv,
        latex=latex,
        overwrite=overwrite,
        data=data,
        samples=samples,
        scores=scores,
        seed=seed,
        split=split,
        tasks=tasks,
        truncation=truncation,
        judge=judge,
        inception=inception,
        classifier=classifier,
        dino=dino,
        clip=clip,
        workers=workers,
        device=device,
    )
    print_comparison(comparison, as_json, out)
