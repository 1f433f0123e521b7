"""`raygan ablate`: train each row, sharing the phases that they have in common, and compare them."""

from dataclasses import replace

from raygan import recipes
from raygan.cluster import launch
from raygan.cluster.comparing import report_file, write_comparison
from raygan.cluster.connection import refuse_temporary_output
from raygan.cluster.observer import Observer
from raygan.cluster.preparing import store_from
from raygan.cluster.scoring import ScoringOptions
from raygan.data.tokenizers import split_words
from raygan.errors import RayganError
from raygan.evaluation.scorecard import Scorecard
from raygan.files import locate
from raygan.recipes.ablation import read_ablation
from raygan.recipes.declared import may_change
from raygan.settings import flatten
from raygan.training.planning import TrainRequest
from raygan.training.run import OWN_STORE, RUN, Run

REPORT = "report.html"


def ablate(
    request: TrainRequest, repeats: int, options: ScoringOptions, observer: Observer
) -> dict[str, Scorecard]:
    """`request.recipe` names the ablation. The first row is trained `repeats` more times, on other seeds."""
    ablation, folder = read_ablation(request.recipe), locate(request.out)
    refuse_temporary_output(request.out)
    if folder.is_file():
        raise RayganError(f"{request.out} is a file. Give a folder to --out.")
    report_file(str(folder / REPORT), options.overwrite)
    size = request.size or launch.default_size()
    rows = {}
    for label, own in ablation.rows.items():
        overrides = {**request.overrides, **flatten(own.settings)}
        rows[label] = replace(request, recipe=own.recipe, size=size, overrides=overrides, strict=False)
    if not any(folder.glob(f"*/{RUN.filename}")):  # Or it was accepted when it began.
        # One set of lengths may serve several ablations, of which some lack a phase.
        variants = [
            (row.recipe, {name: value for name, value in row.overrides.items() if not may_change(name)})
            for row in rows.values()
        ]
        recipes.refuse_unread(variants, size)
    seeds = [recipes.resolve(row.recipe, size, row.overrides, strict=False).seed for row in rows.values()]
    label, first = next(iter(rows.items()))
    for seed in range(seeds[0] + 1, seeds[0] + 1 + repeats):
        rows[f"{label}, seed {seed}"] = replace(first, overrides={**first.overrides, "seed": seed})

    data = str(store_from(request.data, folder / OWN_STORE, observer).path)
    runs: dict[str, Run] = {}
    for number, (label, row) in enumerate(rows.items(), start=1):
        observer.say(f"Row {number} of {len(rows)}: {label}")
        out = folder / "-".join([str(number), *split_words(label)])
        runs[label] = launch.train(replace(row, data=data, out=str(out)), observer, list(runs.values()))
    models = {label: str(run.folder) for label, run in runs.items()}
    return write_comparison(
        models, str(folder / REPORT), ablation.title, replace(options, data=data), observer
    )
