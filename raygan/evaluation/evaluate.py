"""`raygan evaluate`: from models and a data set to their scorecards."""

import difflib
import functools
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from raygan.data.store import Store
from raygan.errors import RayganError
from raygan.evaluation.candidates import SECOND_SEED_OFFSET, Candidate, Task
from raygan.evaluation.card_scores import add_scores_to_card
from raygan.evaluation.columns import (
    COLUMNS,
    FOR_BOXED_PHOTOS,
    FOR_DRAWN_BIRDS,
    PAPERS_SAMPLES,
    TASK_COLUMNS,
    Column,
    Measured,
    MetricInputs,
)
from raygan.evaluation.eval_set import EvalData
from raygan.evaluation.extractor_choice import ExtractorSources, beats_chance, choose_extractors, kind
from raygan.evaluation.features import FeatureRequest, MapFunction, OnProgress, digest, extract_features
from raygan.evaluation.metrics import DISTRACTORS, Estimate
from raygan.evaluation.rows import SharedFeatures, rows_for
from raygan.evaluation.scorecard import MODEL_ROW, Row, Score, Scorecard
from raygan.files import Format
from raygan.networks.encoders import fingerprint
from raygan.settings import HoldOut

MAX_SAMPLES = 200_000
MAX_SAMPLES_AT_ONCE = 120_000  # Over all models, since their features are held in memory.
MAX_DIVERSITY_PAIRS = 2_000
MIN_DISTRACTOR_POOL = 256
SCORES_VERSION = 1
_OF_SETS = ("inception", "dino", "clip")
_OF_PAIRS = ("diversity", "pixel_diversity")
_BY_CLIP = ("clip_similarity", "clip_mp", "clip_r_precision")
_NO_PAIR = "The scores by DAMSM encoders need an image encoder. Name a pair with --judge."


@dataclass(frozen=True)
class Plan:
    store: str
    samples: int
    seed: int = 0
    split: Literal["validation", "test"] | None = None  # By default `test`, if the store has it.
    validation_share: float = 0.1  # What was held out, if the store has no validation split.
    hold_out: HoldOut = "photos"
    scores: Sequence[str] = tuple(COLUMNS)
    tasks: Sequence[Task] | None = None  # By default, what each model is for.
    sources: ExtractorSources = field(default_factory=ExtractorSources)
    truncation: float | None = None
    trained_on: frozenset[str] = frozenset()  # The keys of photos that must not be scored on.
    unchecked: Sequence[str] = ()  # The models whose training photos are unknown.

    def __post_init__(self) -> None:
        check_choices(self.samples, self.scores, self.tasks)


def check_choices(samples: int | None, scores: Sequence[str] | None, tasks: Sequence[str] | None) -> None:
    if samples is not None and not 2 <= samples <= MAX_SAMPLES:
        raise RayganError(f"The number of samples is {samples:,}; it must be from 2 to {MAX_SAMPLES:,}.")
    for names, known, noun in ((scores, list(COLUMNS), "score"), (tasks, list(TASK_COLUMNS), "task")):
        for name in set(names or ()).difference(known):
            nearest = difflib.get_close_matches(name, known, n=1) or known
            raise RayganError(f"There is no {noun} {name!r}. Did you mean {' or '.join(nearest)}?")


class Evaluation:
    """Scores models on the same samples. The constructor checks the plan and downloads the weights."""

    def __init__(self, models: Sequence[str], plan: Plan) -> None:
        self.plan, self.store = plan, Store(plan.store)
        split = plan.split or ("test" if "test" in self.store.splits else "validation")
        fraction = plan.validation_share if split == "validation" else 0
        self.data = EvalData(
            str(self.store.path),
            split,
            fraction,
            plan.seed,
            plan.samples,
            plan.hold_out,
            truncation=plan.truncation,
        )
        if plan.trained_on:
            self.data = self.data.without(plan.trained_on)
        self.candidates = [Candidate.at(model) for model in models]
        self._tasks = {candidate: self._tasks_of(candidate) for candidate in self.candidates}
        tasks = {task for own in self._tasks.values() for task in own}
        are_drawn = self.data.eval_set.are_drawn
        unsuited = FOR_DRAWN_BIRDS * (not are_drawn) + FOR_BOXED_PHOTOS * (
            are_drawn or not self.data.eval_set.has_boxes
        )
        keys = [key for key in plan.scores if key not in unsuited]
        applicable = [key for task in tasks for key in TASK_COLUMNS[task] if key in keys]
        names = {name for key in applicable for name in COLUMNS[key].extractors}
        self.extractors = choose_extractors(names, plan.sources, models)
        self._keys = [key for key in keys if set(COLUMNS[key].extractors) <= self.extractors.keys()]
        self._lacks_pair = "encoders" in names - self.extractors.keys()
        # The scores use the pairs of encoders that beat chance on real photos, or all if none does.
        self._pairs = [name for name in self.extractors if kind(name) == "encoders"]
        self._good_pairs: list[str] = []
        if not self._extractors_for(*tasks):
            advice = _NO_PAIR if self._lacks_pair else "Choose others."
            raise RayganError(f"None of {', '.join(plan.scores)} applies to this model and data. {advice}")
        self._protocols = {name: extractor.protocol for name, extractor in self.extractors.items()}

    def run(
        self,
        map_chunks: MapFunction = map,
        on_progress: OnProgress = lambda done, total: None,
        say: Callable[[str], object] = print,
    ) -> list[Scorecard]:
        saved = {candidate: card for candidate in self.candidates if (card := self._saved(candidate))}
        unscored = [candidate for candidate in dict.fromkeys(self.candidates) if candidate not in saved]
        cards, at_once = dict(saved), max(MAX_SAMPLES_AT_ONCE // self.plan.samples, 1)
        for start in range(0, len(unscored), at_once):
            cards |= self._score(unscored[start : start + at_once], map_chunks, on_progress)
        cards = {
            candidate: card.model_copy(update={"left_out": list(self._left_out(candidate, card))})
            for candidate, card in cards.items()
        }
        try:
            for candidate in unscored:
                document = cards[candidate].model_dump(mode="json")
                self._format(candidate).write(candidate.scores_folder, document)
                add_scores_to_card(candidate)
        except OSError as error:
            say(f"The scores could not be saved: {error}")
        return [cards[candidate] for candidate in self.candidates]

    def _left_out(self, candidate: Candidate, card: Scorecard) -> Iterator[str]:
        plan, split = self.plan, self.data.split
        if self.data.left_out:
            yield f"Left out {len(self.data.left_out):,} {split} photos that a model was trained on."
        for model in plan.unchecked:
            yield f"It is not known which photos {model} trained on, so some may be in the {split} split."
        if self._lacks_pair:
            yield _NO_PAIR
        for task in (task for task in plan.tasks or () if task not in card.tasks):
            yield f"{candidate.folder} cannot do the task {task}."
        if plan.truncation is not None and "text" not in card.tasks:
            yield f"--truncation applies only to the task text, so not to {card.model['recipe']} here."
        rows = {task: own[MODEL_ROW] for task, own in card.tasks.items()}
        blank = [key for task in rows for key in self._keys_of(task) if key not in rows[task]]
        if any(key.endswith("r_precision") for key in blank):
            yield f"R-precision needs {DISTRACTORS} captions of other classes, and the split has too few."
        if any(key.endswith("colour") for key in blank):
            yield "Edits need three samples to try each part's colour."
        if tuple(plan.scores) != tuple(COLUMNS):
            for key in plan.scores:
                is_explained = key.endswith("r_precision") and key in blank
                if not (is_explained or any(key in row for row in rows.values())):
                    yield f"{key} does not apply to this data, or to these tasks of {card.model['recipe']}."

    def _tasks_of(self, candidate: Candidate) -> list[Task]:
        model = candidate.model
        can_edit = model.can_edit
        able: dict[Task, bool] = {"text": model.can_generate, "edit": can_edit, "redraw": can_edit}
        usual = [task for task in able if task != "redraw" or not model.can_generate]
        tasks = [task for task in self.plan.tasks or usual if able[task]]
        if not tasks:
            raise RayganError(f"{candidate.folder} can do none of those tasks. Leave out --tasks.")
        return tasks

    def _keys_of(self, task: str) -> list[str]:
        return [key for key in TASK_COLUMNS[task] if key in self._keys]

    def _extractors_for(self, *tasks: Task) -> list[str]:
        needed = {name for task in tasks for key in self._keys_of(task) for name in COLUMNS[key].extractors}
        return [name for name in self.extractors if kind(name) in needed]

    def _sampling(self, *tasks: Task) -> dict[str, float]:
        """Empty without truncation, so that saved scores keep their file names."""
        truncation = self.plan.truncation
        return {"truncation": truncation} if truncation is not None and "text" in tasks else {}

    def _format(self, candidate: Candidate) -> Format:
        facts = [
            candidate.sha256,
            self.data.identity,
            self.plan.samples,
            self._tasks[candidate],
            sorted(self._keys),
            self._protocols,
            *self._sampling(*self._tasks[candidate]).items(),
        ]
        return Format("scores", f"{self.data.split}-{digest(facts)}.json", SCORES_VERSION)

    def _saved(self, candidate: Candidate) -> Scorecard | None:
        saved, folder = self._format(candidate), candidate.scores_folder
        return Scorecard.model_validate(saved.read(folder)) if saved.is_in(folder) else None

    def _score(
        self, candidates: list[Candidate], map_chunks: MapFunction, on_progress: OnProgress
    ) -> dict[Candidate, Scorecard]:
        data, samples, eval_set = self.data, self.plan.samples, self.data.eval_set
        tasks = {task for candidate in candidates for task in self._tasks[candidate]}
        pool = max(samples, MIN_DISTRACTOR_POOL)
        needed = self._extractors_for(*tasks)
        for_text = [name for name in needed if self.extractors[name].encodes_captions]
        for_edits = for_text if "edit" in tasks else []
        requests: dict[Any, FeatureRequest] = {
            "real": data.photo_request(needed),
            "captions": FeatureRequest(data.own_captions, pool, for_text, ["captions", data.identity]),
            "edits": FeatureRequest(data.edit_captions, samples, for_edits, ["edits", data.identity]),
        }
        if "train" in self.store.splits and (for_sets := [name for name in needed if name in _OF_SETS]):
            requests["training"] = replace(data, split="train", left_out=()).photo_request(for_sets)
        for_pairs = [COLUMNS[key].extractors[0] for key in _OF_PAIRS if key in self._keys]
        pairs = min(max(samples // 4, 2), MAX_DIVERSITY_PAIRS)
        for candidate in candidates:
            for task in self._tasks[candidate]:
                draw = functools.partial(candidate.pictures, data, task, data.seed)
                requests[candidate.folder, task] = FeatureRequest(draw, samples, self._extractors_for(task))
            if "text" in self._tasks[candidate]:
                draw = functools.partial(candidate.pictures, data, "text", data.seed + SECOND_SEED_OFFSET)
                requests[candidate.folder, "second seeds"] = FeatureRequest(draw, pairs, for_pairs)
        found = extract_features(requests, self.extractors, map_chunks, on_progress)

        distractors = eval_set.distractors(samples, pool) if for_text else None
        photos, training = found["real"], found.get("training")
        shared = SharedFeatures(
            eval_set, samples, photos, training, found["captions"], found["edits"], distractors
        )
        real = MetricInputs(pictures=photos, captions=found["captions"], distractors=distractors)
        self._good_pairs = [
            name
            for name in self._pairs
            if name in for_text
            and (measured := COLUMNS["r_precision"].measure(real, name))
            and beats_chance(measured.estimate.value, measured.samples)
        ]
        return {candidate: self._scorecard(candidate, shared, found) for candidate in candidates}

    def _scorecard(self, candidate: Candidate, shared: SharedFeatures, found: Mapping[Any, Any]) -> Scorecard:
        model, tasks = candidate.model, dict[str, dict[str, Row]]()
        for task in self._tasks[candidate]:
            pictures, second_seeds = (
                found.get((candidate.folder, key), {}) for key in (task, "second seeds")
            )
            inputs = rows_for(task, shared, pictures, second_seeds, model.builder.takes_box)
            own = self._row(task, inputs.pop(MODEL_ROW), self._keys_of(task), candidate)
            tasks[task] = {MODEL_ROW: own} | {
                name: self._row(task, each, list(own), None) for name, each in inputs.items()
            }
        return Scorecard(
            model={
                "recipe": model.card.recipe,
                "image_size": model.image_size,
                "weights_sha256": candidate.sha256,
            },
            data={"fingerprint": self.store.fingerprint, "split": self.data.split},
            tasks=tasks,
            left_out=[],
        )

    def _row(self, task: Task, inputs: MetricInputs, keys: Sequence[str], candidate: Candidate | None) -> Row:
        row = {}
        for key in keys:
            column = COLUMNS[key]
            uses_pair = "encoders" in column.extractors
            extractors = (self._good_pairs or self._pairs) if uses_pair else column.extractors[:1]
            measured = _mean_over(extractors, column, inputs)
            if measured is None:
                continue
            (value, spread), notes = measured.estimate, []
            if candidate:
                if measured.samples < (needed := column.comparable_from):
                    aim = "to compare with published scores" if needed == PAPERS_SAMPLES else "to be steady"
                    notes.append(f"Too few samples {aim}, which takes {needed:,}.")
                notes += self._caveats(candidate, extractors)
            row[key] = Score(
                title=column.title,
                value=value,
                spread=spread,
                text=f"{value:{column.form}}" + (f" ± {spread:{column.form}}" if spread is not None else ""),
                notes=notes,
                protocol=self._joint_protocol(extractors)
                | {
                    "task": task,
                    "real_set": f"{self.data.split} split of {self.store.fingerprint}, whole stored photos",
                    "real_photos": self.data.eval_set.photos,
                    "samples": measured.samples,
                    "seed": self.plan.seed,
                    **(self._sampling(task) if candidate else {}),
                },
            )
        return row

    def _joint_protocol(self, extractors: Sequence[str]) -> dict[str, str]:
        own = [self._protocols[name] for name in extractors]
        return {key: ", ".join(dict.fromkeys(each[key] for each in own)) for key in own[0]}

    def _caveats(self, candidate: Candidate, extractors: Sequence[str]) -> Iterator[str]:
        model = candidate.model
        scored = {key for task in self._tasks[candidate] for key in self._keys_of(task)}

        def independent(*keys: str) -> str:
            """Points to a score that does not share the bias, if the tables have one."""
            key = next((key for key in keys if key in scored), None)
            return f" {COLUMNS[key].name} is independent." if key else ""

        if extractors[0] in ("inception", "classifier") and model.card.trained_against_inception:
            yield f"The model was trained against Inception's features.{independent('fd_dinov2')}"
        if extractors[0] == "dino" and model.system.prior:
            yield f"The model's layouts come from DINOv2's patch features.{independent('fd_clip')}"
        if extractors[0] == "clip" and model.card.trained_against_clip:
            yield "The model was trained against CLIP's features, which inflates this score."
        if extractors[0] not in self._pairs:
            return
        if len(extractors) > 1:
            yield f"The mean under {len(extractors)} pairs of text and image encoders. --judge names one."
        own = fingerprint(model.system.text_encoder)
        if any(self._protocols[name]["text_encoder_sha256"] == own for name in extractors):
            whose = "one of these pairs" if len(extractors) > 1 else "these encoders"
            advice = "" if model.card.trained_against_clip else independent(*_BY_CLIP)
            yield f"The model was trained with {whose}, which favours it.{advice}"
        if not self._good_pairs:
            yield "These encoders are not shown to beat chance on real photos. Name others with --judge."


def _mean_over(extractors: Sequence[str], column: Column, inputs: MetricInputs) -> Measured | None:
    measured = [each for extractor in extractors if (each := column.measure(inputs, extractor))]
    if not measured:
        return None
    value = statistics.fmean(each.estimate.value for each in measured)
    spreads = [each.estimate.spread for each in measured if each.estimate.spread is not None]
    return Measured(Estimate(value, statistics.fmean(spreads) if spreads else None), measured[0].samples)
