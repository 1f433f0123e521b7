"""`raygan ablate`: train each row on each seed, sharing the phases that they have in common, and compare."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from raygan import recipes
from raygan.cluster import launch
from raygan.cluster.comparing import Outputs, compare
from raygan.cluster.connection import refuse_temporary_output
from raygan.cluster.observer import Observer
from raygan.cluster.preparing import store_from
from raygan.cluster.scoring import ScoringOptions
from raygan.data.tokenizers import split_words
from raygan.errors import RayganError
from raygan.evaluation.comparison import Comparison
from raygan.files import locate
from raygan.recipes.ablation import read_ablation
from raygan.recipes.declared import may_change
from raygan.seeds import MAX_SEED
from raygan.settings import flatten
from raygan.training.planning import TrainRequest
from raygan.training.run import OWN_STORE, RUN, Run

REPORT = "report.html"
MAX_SEEDS = 100


class RowRun(NamedTuple):
    label: str
    seed: int
    folder: str  # Its name, inside the ablation's.


def ablate(
    request: TrainRequest,
    outputs: Outputs,
    options: ScoringOptions,
    observer: Observer,
    seeds: int = 1,
    repeats: int = 0,
) -> Comparison:
    """`request.recipe` names the ablation. Every row gets `seeds` seeds, or the first one `repeats` more."""
    if not (1 <= seeds <= MAX_SEEDS and 0 <= repeats < MAX_SEEDS):
        raise RayganError(f"A row is trained on 1 to {MAX_SEEDS} seeds. Change --seeds or --repeats.")
    if seeds > 1 and repeats:
        raise RayganError("--seeds repeats every row, and --repeats only the first. Leave one out.")
    ablation, folder = read_ablation(request.recipe), locate(request.out)
    refuse_temporary_output(request.out)
    if folder.is_file():
        raise RayganError(f"{request.out} is a file. Give a folder to --out.")
    outputs = replace(outputs, out=outputs.out or folder / REPORT)
    outputs.files()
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
    first_seeds = {
        label: recipes.resolve(row.recipe, size, row.overrides, strict=False).seed
        for label, row in rows.items()
    }
    planned = runs_for(first_seeds, seeds, repeats)

    data = str(store_from(request.data, folder / OWN_STORE, observer).path)
    runs: list[Run] = []
    models: dict[str, list[str]] = {label: [] for label in rows}
    for number, (label, seed, name) in enumerate(planned, start=1):
        observer.say(f"Run {number} of {len(planned)}: {label}, seed {seed}")
        row = replace(rows[label], data=data, out=str(folder / name))
        runs.append(launch.train(replace(row, overrides={**row.overrides, "seed": seed}), observer, runs[:]))
        models[label].append(str(runs[-1].folder))
    return compare(models, outputs, replace(options, data=data), observer, ablation.title)


def runs_for(first_seeds: Mapping[str, int], seeds: int, repeats: int) -> list[RowRun]:
    """Seed by seed. More seeds only add to the list, so an ablation can be extended."""
    rows = list(enumerate(first_seeds, start=1))
    places = [(number, label, more) for more in range(seeds) for number, label in rows]
    places += [(len(rows) + more, rows[0][1], more) for more in range(1, repeats + 1)]
    runs = []
    for number, label, more in places:
        if (seed := first_seeds[label] + more) > MAX_SEED:
            raise RayganError(f"{label} would need seed {seed}, and the last is {MAX_SEED}. Lower --seed.")
        words = split_words(f"{label}, seed {seed}" if more else label)
        runs.append(RowRun(label, seed, "-".join([str(number), *words])))
    return runs
