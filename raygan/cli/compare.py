"""`raygan compare`."""

from typing import Annotated

import typer

from raygan.cli.options import Device, Truncation, Workers
from raygan.cli.scores import (
    Classifier,
    Clip,
    Data,
    Dino,
    Inception,
    Judge,
    Overwrite,
    Samples,
    Scores,
    Seed,
    Split,
    Tasks,
    listed,
    print_scores,
)
from raygan.cli.status import StatusLine


def compare(
    runs: Annotated[list[str], typer.Argument(help="Run folders or model folders.")],
    out: Annotated[str, typer.Option(help="The HTML file to write.")],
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
) -> None:
    """Write one page with the models' scores, curves, pictures and attention maps."""
    from raygan.cluster.comparing import short_names, write_comparison
    from raygan.cluster.scoring import ScoringOptions

    sources = {"judge": judge, "inception": inception, "classifier": classifier, "dino": dino, "clip": clip}
    chosen = listed(scores), listed(tasks), truncation
    options = ScoringOptions(data, samples, seed, split, *chosen, sources, workers, device, overwrite)
    with StatusLine() as status:
        cards = write_comparison(short_names(runs), out, "Comparison", options, status)
    print_scores(cards)
    print(f"\nThe report is {out}.")
