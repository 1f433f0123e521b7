"""`raygan evaluate`, from the request to the scorecards."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from raygan.cluster.connection import has_accelerators
from raygan.cluster.distributed_inference import choose_map
from raygan.cluster.observer import Observer
from raygan.cluster.scoring_data import own_store, trained_on
from raygan.data.prepare import as_store
from raygan.devices import Device
from raygan.evaluation.columns import COLUMNS, PAPERS_SAMPLES
from raygan.evaluation.evaluate import Evaluation, Plan, check_choices
from raygan.evaluation.extractor_choice import ExtractorSources
from raygan.evaluation.scorecard import Scorecard
from raygan.inference.model_folder import find_model, is_ready_model
from raygan.inference.truncation import check_truncation
from raygan.training.run import RUN, Run

CPU_SAMPLES = 500


@dataclass(frozen=True)
class ScoringOptions:
    """The command's options. None means the default."""

    data: str | None = None
    samples: int | None = None
    seed: int = 0
    split: Literal["test", "validation"] | None = None
    scores: Sequence[str] | None = None
    tasks: Sequence[Any] | None = None
    truncation: float | None = None
    sources: Mapping[str, str | None] = field(default_factory=dict)
    workers: int | None = None
    device: Device | None = None

    def __post_init__(self) -> None:  # Before any data is prepared, or any row of an ablation trained.
        check_choices(self.samples, self.scores, self.tasks)
        check_truncation(self.truncation)


def score(
    models: Sequence[str], options: ScoringOptions, observer: Observer
) -> tuple[Evaluation, list[Scorecard]]:
    runs = {model: run_of(model) for model in models}
    store = as_store(options.data, observer.photo_prepared) if options.data else own_store(runs)
    trained, unchecked = trained_on(runs, store)
    # The smallest validation fraction is a subset of the larger ones, so no run trained on it.
    same = [run for run in runs.values() if run and run.record.data.fingerprint == store.fingerprint]
    held_out = [(run.settings.data.validation_share, run.settings.data.hold_out) for run in same]
    fraction, hold_out = min(held_out, default=(Plan.validation_share, Plan.hold_out))
    usual_samples = PAPERS_SAMPLES if has_accelerators() else CPU_SAMPLES
    plan = Plan(
        store=str(store.path),
        samples=usual_samples if options.samples is None else options.samples,
        seed=options.seed,
        split=options.split,
        validation_share=fraction,
        hold_out=hold_out,
        scores=options.scores or tuple(COLUMNS),
        tasks=options.tasks,
        sources=ExtractorSources(**{name: source for name, source in options.sources.items() if source}),
        truncation=options.truncation,
        trained_on=trained,
        unchecked=unchecked,
    )
    evaluation = Evaluation(models, plan)
    folders = (candidate.folder for candidate in evaluation.candidates)
    inputs = [str(store.path), *itertools.filterfalse(is_ready_model, folders)]
    map_chunks = choose_map(options.workers, options.device, inputs, observer.say)
    return evaluation, evaluation.run(map_chunks, observer.scored, observer.say)


def run_of(model: str) -> Run | None:
    folder = find_model(model).parent
    return Run.open(folder) if RUN.is_in(folder) else None
