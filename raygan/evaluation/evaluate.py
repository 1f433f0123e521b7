"""`raygan evaluate`: from models and a data set to their scorecards."""

import contextlib
import difflib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from upath import UPath

from raygan.data.store import Store
from raygan.errors import RayganError
from raygan.evaluation import panel
from raygan.evaluation.columns import COLUMNS, FOR_DRAWN_BIRDS, TASK_COLUMNS, Evidence
from raygan.evaluation.features import Pace, Spread, Wanted, digest, gather
from raygan.evaluation.judges import EncoderJudge
from raygan.evaluation.metrics import RIVALS
from raygan.evaluation.rows import Shared, rows_for
from raygan.evaluation.scorecard import MODEL_ROW, Row, Score, Scorecard
from raygan.evaluation.subjects import TWIN_SEEDS, Candidate, Data, Task
from raygan.files import Format, locate
from raygan.networks.encoders import fingerprint

MAX_SAMPLES = 200_000
MOST_TWINS = 2_000
FEWEST_RIVAL_CAPTIONS = 256
SCORES_VERSION = 1
_OF_SETS = ("inception", "dino")


@dataclass(frozen=True)
class Plan:
    store: str
    samples: int
    seed: int = 0
    split: Literal["validation", "test"] | None = None  # By default `test`, if there is one.
    validation_share: float = 0.1  # What was held out, if the store has no validation split.
    scores: Sequence[str] = tuple(COLUMNS)
    tasks: Sequence[Task] | None = None  # By default, what each model is for.
    weights: panel.Weights = field(default_factory=panel.Weights)

    def __post_init__(self) -> None:
        check_choices(self.samples, self.scores, self.tasks)


def check_choices(samples: int | None, scores: Sequence[str] | None, tasks: Sequence[str] | None) -> None:
    if samples is not None and not 2 <= samples <= MAX_SAMPLES:
        raise RayganError(f"The number of samples is {samples:,}; it must be from 2 to {MAX_SAMPLES:,}.")
    for names, known, kind in ((scores, list(COLUMNS), "score"), (tasks, list(TASK_COLUMNS), "task")):
        for name in set(names or ()).difference(known):
            nearest = difflib.get_close_matches(name, known, n=1) or known
            raise RayganError(f"There is no {kind} {name!r}. Did you mean {' or '.join(nearest)}?")


class Evaluation:
    """Making one checks everything and fetches the judges. All the models share its trials and judges."""

    def __init__(self, models: Sequence[str], plan: Plan) -> None:
        self.plan, self.store = plan, Store(plan.store)
        split = plan.split or ("test" if "test" in self.store.splits else "validation")
        share = plan.validation_share if split == "validation" else 0
        self.data = Data(str(self.store.path), split, share, plan.seed, plan.samples)
        self.candidates = [Candidate.at(model) for model in models]
        self._tasks = {candidate: self._tasks_of(candidate) for candidate in self.candidates}
        tasks = {task for own in self._tasks.values() for task in own}
        keys = [key for key in plan.scores if self.data.trials.are_drawn or key not in FOR_DRAWN_BIRDS]
        names = {
            name
            for task in tasks
            for key in TASK_COLUMNS[task]
            if key in keys
            for name in COLUMNS[key].judges
        }
        self.judges = panel.choose(names, plan.weights, self.store, models)
        self._keys = [key for key in keys if set(COLUMNS[key].judges) <= self.judges.keys()]
        self._left_out: list[str] = []
        self._pair_can_judge = False
        if "encoders" in names - self.judges.keys():
            self._left_out.append(
                "The scores by DAMSM encoders need an image encoder. Name a pair with --judge."
            )
        if not self._judges_for(*tasks):
            raise RayganError(
                f"None of {', '.join(plan.scores)} applies to this model and data. Choose others."
            )
        self._protocols = {name: judge.protocol for name, judge in self.judges.items()}

    def run(
        self,
        spread: Spread = map,
        pace: Pace = lambda done, total: None,
        say: Callable[[str], object] = print,
    ) -> list[Scorecard]:
        saved = {candidate: card for candidate in self.candidates if (card := self._saved(candidate))}
        unscored = [candidate for candidate in dict.fromkeys(self.candidates) if candidate not in saved]
        cards = saved | (self._score(unscored, spread, pace) if unscored else {})
        try:
            for candidate in unscored:
                document = cards[candidate].model_dump(mode="json")
                self._format(candidate).write(self._scores_folder(candidate), document)
            pair = self.judges.get("encoders")
            if (
                unscored
                and isinstance(pair, EncoderJudge)
                and self._pair_can_judge
                and not panel.has_kept_pair(self.store)
            ):
                say(panel.keep_pair(self.store, pair))
        except OSError as error:
            say(f"The scores could not be saved: {error}")
        return [cards[candidate] for candidate in self.candidates]

    def _tasks_of(self, candidate: Candidate) -> list[Task]:
        model = candidate.model
        able: dict[Task, bool] = {
            "text": model.can_generate,
            "edit": model.can_edit,
            "redraw": model.can_edit,
        }
        usual = [task for task in able if task != "redraw" or not model.can_generate]
        tasks = [task for task in self.plan.tasks or usual if able[task]]
        if not tasks:
            raise RayganError(f"{candidate.folder} can do none of those tasks. Leave out --tasks.")
        return tasks

    def _judges_for(self, *tasks: Task) -> list[str]:
        keys = [key for task in tasks for key in TASK_COLUMNS[task] if key in self._keys]
        return [name for name in self.judges if any(name in COLUMNS[key].judges for key in keys)]

    def _format(self, candidate: Candidate) -> Format:
        facts = [
            candidate.sha256,
            self.data.identity,
            self.plan.samples,
            self._tasks[candidate],
            sorted(self._keys),
        ]
        return Format("scores", f"{self.data.split}-{digest([*facts, self._protocols])}.json", SCORES_VERSION)

    def _scores_folder(self, candidate: Candidate) -> UPath:
        return locate(candidate.folder) / "scores"

    def _saved(self, candidate: Candidate) -> Scorecard | None:
        kind, folder = self._format(candidate), self._scores_folder(candidate)
        return Scorecard.model_validate(kind.read(folder)) if kind.is_in(folder) else None

    def _score(self, candidates: list[Candidate], spread: Spread, pace: Pace) -> dict[Candidate, Scorecard]:
        data, samples, trials = self.data, self.plan.samples, self.data.trials
        tasks = {task for candidate in candidates for task in self._tasks[candidate]}
        training, pool = replace(data, split="train"), max(samples, FEWEST_RIVAL_CAPTIONS)
        readers = [name for name in self._judges_for(*tasks) if self.judges[name].reads_captions]
        of_sets = [
            name for name in self._judges_for(*tasks) if name in _OF_SETS and "train" in self.store.splits
        ]
        wanted: dict[Any, Wanted] = {
            "real": Wanted(
                data.real_photos, trials.photos, self._judges_for(*tasks), ["photos", data.identity]
            ),
            "captions": Wanted(data.own_captions, pool, readers, ["captions", data.identity]),
            "edits": Wanted(
                data.edit_captions, samples, readers * ("edit" in tasks), ["edits", data.identity]
            ),
        }
        if of_sets:
            wanted["training"] = Wanted(
                training.real_photos, training.trials.photos, of_sets, ["photos", training.identity]
            )
        for candidate in candidates:
            for task in self._tasks[candidate]:
                pictures = functools.partial(candidate.pictures, data, task, data.seed)
                wanted[candidate, task] = Wanted(pictures, samples, self._judges_for(task))
            if "text" in self._tasks[candidate]:
                twins = functools.partial(candidate.pictures, data, "text", data.seed + TWIN_SEEDS)
                judges = [
                    COLUMNS[key].judges[0] for key in ("diversity", "pixel_diversity") if key in self._keys
                ]
                wanted[candidate, "twins"] = Wanted(twins, min(max(samples // 4, 2), MOST_TWINS), judges)
        found = dict(zip(wanted, gather(list(wanted.values()), self.judges, spread, pace), strict=True))

        rivals = trials.rivals(samples, pool) if readers else None
        if readers and rivals is None:
            self._left_out.append(
                f"R-precision needs {RIVALS} captions of other classes, and the split has too few."
            )
        shared = Shared(
            trials,
            samples,
            found["real"],
            found.get("training", {}),
            found["captions"],
            found["edits"],
            rivals,
        )
        real = Evidence(pictures=found["real"], captions=found["captions"], rivals=rivals)
        measured = COLUMNS["r_precision"].measure(real, "encoders") if "encoders" in readers else None
        self._pair_can_judge = measured is not None and panel.can_judge(
            measured.estimate.value, measured.samples
        )
        return {candidate: self._scorecard(candidate, shared, found) for candidate in candidates}

    def _scorecard(self, candidate: Candidate, shared: Shared, found: Mapping[Any, Any]) -> Scorecard:
        model, tasks = candidate.model, dict[str, dict[str, Row]]()
        for task in self._tasks[candidate]:
            twins = found.get((candidate, "twins"), {})
            evidence = rows_for(task, shared, found[candidate, task], twins, model.orders.takes_box)
            own = self._row(task, evidence.pop(MODEL_ROW), TASK_COLUMNS[task], candidate)
            tasks[task] = {MODEL_ROW: own} | {
                name: self._row(task, each, list(own), None) for name, each in evidence.items()
            }
        return Scorecard(
            model={
                "recipe": model.card.recipe,
                "image_size": model.image_size,
                "weights_sha256": candidate.sha256,
            },
            data={"fingerprint": self.store.fingerprint, "split": self.data.split},
            tasks=tasks,
            left_out=self._left_out,
        )

    def _row(self, task: Task, evidence: Evidence, keys: Sequence[str], candidate: Candidate | None) -> Row:
        row = {}
        for key in (key for key in keys if key in self._keys):
            column, measured = COLUMNS[key], None
            judge = column.judges[0]
            with contextlib.suppress(KeyError):
                measured = column.measure(evidence, judge)
            if measured is None:
                continue
            (value, spread), notes = measured.estimate, []
            if candidate and measured.samples < column.comparable_from:
                notes.append(
                    f"Too few samples for a comparable score, which takes {column.comparable_from:,}."
                )
            if candidate:
                notes += self._doubts(candidate, judge)
            row[key] = Score(
                title=column.title,
                value=value,
                spread=spread,
                text=f"{value:{column.form}}" + (f" ± {spread:{column.form}}" if spread is not None else ""),
                notes=notes,
                protocol=self._protocols[judge]
                | {
                    "task": task,
                    "real_set": f"{self.data.split} split of {self.store.fingerprint}, whole stored photos",
                    "real_photos": self.data.trials.photos,
                    "samples": measured.samples,
                    "seed": self.plan.seed,
                },
            )
        return row

    def _doubts(self, candidate: Candidate, judge: str) -> list[str]:
        model, doubts = candidate.model, []
        if judge in ("inception", "classifier") and model.card.trained_against_inception:
            doubts.append("The model was trained against Inception's features. FD-DINOv2 is independent.")
        if judge == "encoders":
            if fingerprint(model.system.text_encoder) == self._protocols[judge]["text_encoder_sha256"]:
                doubts.append(
                    "The model was trained with this judge's encoders. The CLIP scores are independent."
                )
            if not self._pair_can_judge:
                doubts.append(
                    "This judge is not shown to beat chance on real photos. Name another with --judge."
                )
        return doubts
