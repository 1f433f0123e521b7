"""`raygan evaluate` and `raygan fid`."""

import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from raygan.cli.options import AsJson, Device, ModelPath, Truncation, Workers
from raygan.cli.status import StatusLine

if TYPE_CHECKING:
    from raygan.evaluation.scorecard import Scorecard

Data = Annotated[str | None, typer.Option(help="A store, or any source. Default: the run's own data.")]
Samples = Annotated[int | None, typer.Option(help="Default: 30,000 with a GPU or a cluster, else 500.")]
Seed = Annotated[
    int, typer.Option(min=0, max=2**31 - 1, help="Fixes the captions, their order and the noise.")
]
Split = Annotated[Literal["test", "validation"] | None, typer.Option(help="Default: test, if there is one.")]
Scores = Annotated[str | None, typer.Option(help="Only these, such as fid,kid,r_precision.")]
Tasks = Annotated[str | None, typer.Option(help="Of text, edit and redraw. Default: what the model is for.")]
Judge = Annotated[
    str | None,
    typer.Option(help="Encoders, a model or a run to compute R-precision with. Default: the models' own."),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Let the report replace a file that raygan did not write.")
]
Inception = Annotated[
    str | None, typer.Option(help="Inception-v3 for FID and KID: a repository, folder or file.")
]
Classifier = Annotated[str | None, typer.Option(help="A timm classifier for the Inception Score.")]
Dino = Annotated[str | None, typer.Option(help="A DINOv2 repository or folder.")]
Clip = Annotated[str | None, typer.Option(help="An open_clip repository or folder.")]


def evaluate(
    model: ModelPath,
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
    as_json: AsJson = False,
) -> None:
    """Score a model, beside real photos and chance."""
    from raygan.cluster.scoring import ScoringOptions, score

    sources = {"judge": judge, "inception": inception, "classifier": classifier, "dino": dino, "clip": clip}
    chosen = listed(scores), listed(tasks), truncation
    options = ScoringOptions(data, samples, seed, split, *chosen, sources, workers, device)
    with StatusLine() as status:
        _, (card,) = score([model], options, status)
    if as_json:
        print(card.model_dump_json())
    else:
        print_scores({"model": card})


def fid(
    first: Annotated[str, typer.Argument(help="A folder of images, or an .npz of statistics.")],
    second: Annotated[str, typer.Argument(help="Another.")],
    inception: Inception = None,
    workers: Workers = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """FID between two folders, by the papers' protocol."""
    from raygan.cluster.distributed_inference import choose_map
    from raygan.evaluation.extractor_choice import ExtractorSources
    from raygan.evaluation.extractors import InceptionExtractor
    from raygan.evaluation.folders import ImageFolder, fid_between, open_side

    sides = {place: open_side(place) for place in (first, second)}
    extractor = InceptionExtractor(inception or ExtractorSources.inception)
    folders = [place for place, side in sides.items() if isinstance(side, ImageFolder)]
    with StatusLine() as status:
        map_chunks = choose_map(workers, device, folders, status.say)
        result = fid_between([sides[first], sides[second]], extractor, map_chunks, status.scored)
    if as_json:
        print(json.dumps(result))
        return
    print(f"FID {result['fid']:.2f}")
    for line in (*result["notes"], *(f"{name}: {value}" for name, value in result["protocol"].items())):
        print(line)


def print_scores(cards: "dict[str, Scorecard]") -> None:
    """A row for each score and a column for each model, since a terminal is narrow."""
    from rich.console import Console
    from rich.table import Column, Table

    from raygan.evaluation.scorecard import tabulate

    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
    tables, notes = tabulate(cards)
    for table in tables:
        columns = (Column(name, justify="right", overflow="fold") for name, _ in table.rows)
        shown = Table("", *columns, box=None, pad_edge=False)
        for number, score in enumerate(table.columns.values()):
            cells = [cells[number] for _, cells in table.rows]
            shown.add_row(score.title, *(f"{cell.text} {cell.notes or ''}".strip() for cell in cells))
        console.print(f"\n{table.title}", style="bold")
        console.print(shown)
    left_out = dict.fromkeys(why for card in cards.values() for why in card.left_out)
    if notes or left_out:
        print("", *(f"[{number}] {note}" for number, note in enumerate(notes, start=1)), *left_out, sep="\n")


def listed(names: str | None) -> Sequence[str] | None:
    return None if names is None else [name.strip() for name in names.split(",")]
