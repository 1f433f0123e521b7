"""`raygan evaluate` and `raygan fid`."""

import json
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import raygan
from raygan.api.scoring import MAX_SEED
from raygan.api.status import StatusLine
from raygan.cli.options import AsJson, Device, ModelPath, Truncation, Workers
from raygan.cli.tables import print_comparison

if TYPE_CHECKING:
    from raygan.evaluation.scorecard import Scorecard

Data = Annotated[str | None, typer.Option(help="A store, or any source. Default: the run's own data.")]
Samples = Annotated[int | None, typer.Option(help="Default: 30,000 with a GPU or a cluster, else 500.")]
Seed = Annotated[
    int, typer.Option(min=0, max=MAX_SEED, help="Fixes the captions, their order and the noise.")
]
Split = Annotated[Literal["test", "validation"] | None, typer.Option(help="Default: test, if there is one.")]
Scores = Annotated[str | None, typer.Option(help="Only these, such as fid,kid,r_precision.")]
Tasks = Annotated[str | None, typer.Option(help="Of text, edit and redraw. Default: what the model is for.")]
Judge = Annotated[
    str | None,
    typer.Option(help="Encoders, a model or a run to compute R-precision with. Default: the models' own."),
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
    card = raygan.evaluate(
        model,
        data,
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
    from raygan.evaluation.comparison import Comparison

    print_comparison(Comparison.of_cards(cards))
