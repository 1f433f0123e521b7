"""The run folder: what it records, and how far each phase has come."""

import itertools
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from pydantic import ValidationError
from upath import UPath

from raygan.data.store import STORE, Store
from raygan.data.subsets import Subset, subsets_for
from raygan.errors import RayganError
from raygan.files import Format, copy_tree, read_whole, remove_folder, write_atomically
from raygan.locks import Check, unchecked
from raygan.settings import NO_PART, Section, Settings


def _from_version_1(document: dict[str, Any]) -> None:
    document["settings"]["data"] |= {"hold_out": "classes", "long_captions": "sample"}
    document["explicit"] = None
    if document["settings"]["model"]["corrector"] == NO_PART:
        del document["settings"]["correction"]
    if document["settings"]["pretrained"]["encoders"]:
        del document["settings"]["matching"]


RUN = Format("run", "run.json", version=2, upgrades={1: _from_version_1})
OWN_STORE = "store"
_BEST = "best.json"
_PHASE_FOLDERS = ("samples", "tensorboard", "checkpoints")


class DataRecord(Section):
    store: str
    fingerprint: str
    training_photos: int


class RunRecord(Section):
    settings: Settings
    explicit: list[str] | None  # The settings that the user stated. Version 1 did not record them.
    data: DataRecord
    minutes: float | None = None  # The budget that its lengths were fitted to.
    vocabulary: list[str]
    synonyms: dict[str, str] = {}


class Stop(NamedTuple):
    """The step at which to save and pause an unfinished run."""

    phase: str
    step: int


class Best(Section):
    phase: str
    step: int
    score: float
    samples: int


@dataclass(frozen=True)
class Run:
    folder: UPath
    record: RunRecord
    check_held: Check = unchecked  # Raises if another command has taken the folder over.

    @classmethod
    def open(cls, folder: UPath) -> Self:
        try:
            return cls(folder, RunRecord.model_validate(RUN.read(folder)))
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"]))
            raise RayganError(f"{folder / RUN.filename} is damaged at {place}. Restore it.") from error

    def save(self) -> None:
        RUN.write(self.folder, self.record.model_dump(mode="json"))

    def changed(self, values: Mapping[str, Any]) -> Self:
        """With these settings, and not yet saved."""
        return replace(
            self, record=self.record.model_copy(update={"settings": self.settings.changed(values)})
        )

    @property
    def settings(self) -> Settings:
        return self.record.settings

    @property
    def model_folder(self) -> UPath:
        return self.folder / "model"

    @property
    def metrics_file(self) -> UPath:
        return self.folder / "metrics.jsonl"

    @property
    def encoders_folder(self) -> UPath:
        return self.folder / "encoders"

    @property
    def start_folder(self) -> UPath:
        """A copy of the model that is being fine-tuned."""
        return self.folder / "start"

    @property
    def layouts_folder(self) -> UPath:
        return self.folder / "layouts"

    @property
    def best_folder(self) -> UPath:
        return self.folder / "best"

    def own_store(self) -> str:
        """The store's path. A store inside the run folder moves with it."""
        inside = self.folder / OWN_STORE
        return str(inside) if STORE.is_in(inside) else self.record.data.store

    def subsets(self, store: Store) -> tuple[Subset, Subset]:
        """The photos for training, and those for validation."""
        return subsets_for(store, self.settings.data)

    def best(self) -> dict[str, Best]:
        """By task, the checkpoints that `best/` is made of."""
        file = self.best_folder / _BEST
        document = json.loads(read_whole(file)) if file.is_file() else {}
        # Version 1 has one score for both tasks. With no samples on record, it is measured again.
        if "phase" in document:
            document = dict.fromkeys(("text", "edit"), document | {"samples": 0})
        return {task: Best.model_validate(best) for task, best in document.items()}

    def save_best(self, by_task: Mapping[str, Best]) -> None:
        document = {task: best.model_dump() for task, best in by_task.items()}
        write_atomically(self.best_folder / _BEST, json.dumps(document, indent=1).encode())

    def metrics(self) -> list[dict[str, Any]]:
        text = read_whole(self.metrics_file).decode() if self.metrics_file.exists() else ""
        # What follows the last line break is empty, or a line that a kill cut short.
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def checkpoint_file(self, phase: str, step: int) -> UPath:
        return self.folder / "checkpoints" / phase / f"step-{step:07d}.safetensors"

    def checkpointed_steps(self, phase: str) -> list[int]:
        folder = self.folder / "checkpoints" / phase
        names = [file.name for file in folder.iterdir()] if folder.exists() else []
        return sorted(
            int(match[1]) for name in names if (match := re.fullmatch(r"step-(\d+)\.safetensors", name))
        )

    def steps_done(self, phase: str) -> int:
        return max(self.checkpointed_steps(phase), default=0)

    def steps_wanted(self, phase: str) -> int:
        return self.settings.steps(phase, self.record.data.training_photos)

    def phases_left(self) -> list[str]:
        """The first unfinished phase and all after it, since those depend on it."""
        phases = self.settings.active_phases
        return list(
            itertools.dropwhile(lambda phase: self.steps_done(phase) >= self.steps_wanted(phase), phases)
        )

    def has_reached(self, stop: Stop | None) -> bool:
        return self.steps_done(stop.phase) >= stop.step if stop else not self.phases_left()

    def phases_after(self, phase: str) -> list[str]:
        return self.settings.phases[self.settings.phases.index(phase) + 1 :]

    def built_on(self, phase: str) -> list[str]:
        """The later phases that have checkpoints. Training this one further outdates them."""
        return [later for later in self.phases_after(phase) if self.steps_done(later)]

    def set_aside(self, outdated: list[str]) -> UPath:
        """Move these phases' files away. `model/` and `best/` stay usable until new ones replace them."""
        places = (self.folder / "set-aside" / str(number) for number in itertools.count(1))
        aside = next(place for place in places if not place.exists())
        for path in (self.model_folder, self.best_folder, self.metrics_file, self.folder / RUN.filename):
            copy_tree(path, aside / path.name)
        self.save()
        if self.best_folder.exists():
            self.save_best({task: best for task, best in self.best().items() if best.phase not in outdated})
        # Last phase first: if this is cut short, no phase outlives one that it depends on.
        for phase, kind in itertools.product(reversed(outdated), _PHASE_FOLDERS):
            copy_tree(self.folder / kind / phase, aside / kind / phase)
            remove_folder(self.folder / kind / phase)
        return aside
