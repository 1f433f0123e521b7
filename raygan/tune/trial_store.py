"""The trial store: a sweep's folder. Its JSON files record the trials, so resuming needs no pickles."""

from dataclasses import dataclass
from typing import Any, Literal

from upath import UPath

from raygan.errors import RayganError
from raygan.files import Format, read_whole, remove_folder, write_atomically
from raygan.settings import Section, flatten
from raygan.training.run import RUN, Run
from raygan.tune.sweep import SearchSpace, Values

SWEEP = Format("sweep", "sweep.json", version=1)
Status = Literal["running", "finished", "stopped early", "diverged", "impossible"]
_MAY_CHANGE = ("trials", "cpus_per_worker", "gpus_per_worker")


class Trial(Section):
    number: int  # 0 has the recipe's own values.
    values: Values
    status: Status = "running"
    scores: list[float] = []  # One for each rung that it has reached.
    steps: int = 0
    full_steps: int = 0  # The steps to run to the end, without the reused phases.
    cause: str = ""

    @property
    def sort_key(self) -> tuple[bool, int, float]:
        """Ranks by the rung reached first, since scores are comparable only within a rung."""
        is_valid = self.status not in ("diverged", "impossible")
        return is_valid, len(self.scores), self.scores[-1] if self.scores else 0


@dataclass(frozen=True)
class TrialStore:
    folder: UPath

    def saved_size(self) -> Any:
        return SWEEP.read(self.folder)["size"] if SWEEP.is_in(self.folder) else None

    def saved_generator(self) -> str:
        runs = (folder for folder in (self.run_folder(0), self.folder / "judge") if RUN.is_in(folder))
        return next((Run.open(folder).settings.model.generator.kind for folder in runs), "")

    def begin(self, space: SearchSpace, fingerprint: str) -> None:
        """Saves the sweep's definition, or raises if the folder holds a different one."""
        fixed = space.sweep.model_dump(mode="json", exclude=set(_MAY_CHANGE))
        asked = {"size": space.size, "data": fingerprint, **fixed}
        if not SWEEP.is_in(self.folder):
            SWEEP.write(self.folder, asked)
        before, now = flatten(SWEEP.read(self.folder)), flatten(asked)
        for name in (name for name in before | now if before.get(name) != now.get(name)):
            raise RayganError(
                f"{self.folder} holds another sweep: its {name} is {before.get(name)}, not {now.get(name)}.\n"
                "Repeat its command to resume it, or give a new folder to --out."
            )

    def run_folder(self, number: int) -> UPath:
        return self.folder / "trials" / f"{number:03d}"

    def trials(self) -> list[Trial]:
        files = (self.folder / "trials").glob("[0-9]*.json")
        trials = (Trial.model_validate_json(read_whole(file)) for file in files)
        return sorted(trials, key=lambda trial: trial.number)

    def trial(self, number: int) -> Trial | None:
        file = self.run_folder(number).with_suffix(".json")
        return Trial.model_validate_json(read_whole(file)) if file.is_file() else None

    def save(self, trial: Trial) -> Trial:
        file = self.run_folder(trial.number).with_suffix(".json")
        write_atomically(file, trial.model_dump_json(indent=1).encode())
        return trial

    def ranking(self) -> list[Trial]:
        return sorted(self.trials(), key=lambda trial: trial.sort_key, reverse=True)

    def best(self) -> Trial | None:
        return next((trial for trial in self.ranking() if trial.status == "finished"), None)

    def prune(self) -> None:
        """An ended trial keeps its metrics and last sheet. The first and the best keep their models."""
        ended = [trial for trial in self.ranking() if trial.status != "running"]
        best = next((trial.number for trial in ended if trial.status == "finished"), 0)
        for trial in ended:
            folder = self.run_folder(trial.number)
            unwanted = ["checkpoints", "encoders", "start", "layouts", "best", "tensorboard"]
            for name in unwanted if trial.number in (0, best) else [*unwanted, "model"]:
                remove_folder(folder / name)
            for sheet in self.sheets(trial.number)[:-1]:
                sheet.unlink()

    def sheets(self, number: int) -> list[UPath]:
        """Oldest first."""
        folder = self.run_folder(number)
        phases = Run.open(folder).settings.phases if RUN.is_in(folder) else []
        return [file for phase in phases for file in sorted(folder.glob(f"samples/{phase}/*.jpg"), key=str)]
