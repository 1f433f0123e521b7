"""The experiment trackers that `logging.tracker` chooses from: MLflow, and Weights & Biases."""

import importlib.util
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from PIL import Image

from raygan.environment import temporary_environment
from raygan.errors import RayganError
from raygan.recipes.declared import may_change
from raygan.settings import Settings

SHEET = "samples"
PROJECT = "raygan"  # Unless the tracker's own settings name another.
# Both libraries report to their makers by default, even with a local store. The user's own values win.
_NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}


class Row(NamedTuple):
    """What one step logged. The names in `values` leave out the phase."""

    phase: str
    step: int
    values: Mapping[str, float]
    sheet: Image.Image | None = None


class Tracker(Protocol):
    def open(self, run_id: str | None, name: str, settings: Mapping[str, Any]) -> str:
        """Continues the tracked run `run_id`, or starts one if the tracker lacks it. Returns its id."""

    def log(self, rows: Sequence[Row], first: int) -> None:
        """`first` is the number of rows that the tracked run has already."""

    def close(self, error: BaseException | None) -> None: ...


def connect(settings: Settings) -> Tracker | None:
    """Raises if the settings name a tracker that cannot be used. It starts no tracked run yet."""
    if (kind := settings.logging.tracker) is None:
        return None
    if importlib.util.find_spec(kind) is None:
        package = "mlflow-skinny" if kind == "mlflow" else kind
        raise RayganError(f"logging.tracker={kind} needs its library: pip install {package}")
    for name, value in _NO_TELEMETRY.items():
        os.environ.setdefault(name, value)
    return MlflowTracker() if kind == "mlflow" else WandbTracker()


class MlflowTracker:
    """It has its own client, so a run that the user's program has active is left alone."""

    def __init__(self) -> None:
        from mlflow import MlflowClient, MlflowException

        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", PROJECT)
        try:
            # By default, a mistyped address is tried for four minutes.
            with temporary_environment({"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"}):
                self._client = MlflowClient()
                if chosen := os.environ.get("MLFLOW_EXPERIMENT_ID"):  # `mlflow.set_experiment` sets it.
                    self._experiment = self._client.get_experiment(chosen).experiment_id
                elif found := self._client.get_experiment_by_name(name):
                    self._experiment = found.experiment_id
                else:
                    self._experiment = self._client.create_experiment(name)
        except MlflowException as error:
            raise RayganError(f"MLflow cannot be used. Check MLFLOW_TRACKING_URI: {error}") from error

    def open(self, run_id: str | None, name: str, settings: Mapping[str, Any]) -> str:
        from mlflow.entities import Param, RunTag

        if run_id and self._has(run_id):
            self._id, params = run_id, []
            self._client.update_run(run_id, status="RUNNING")
        else:
            self._id = self._client.create_run(self._experiment, run_name=name).info.run_id
            params = [Param(key, str(value)) for key, value in settings.items() if not may_change(key)]
        # A parameter can never be changed, so the settings that may change on resuming are tags.
        tags = [RunTag(key, str(value)) for key, value in settings.items() if may_change(key)]
        self._client.log_batch(self._id, params=params, tags=tags, synchronous=True)
        return self._id

    def _has(self, run_id: str) -> bool:
        from mlflow import MlflowException

        try:
            return self._client.get_run(run_id).info.lifecycle_stage == "active"
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return False

    def log(self, rows: Sequence[Row], first: int) -> None:
        from mlflow.entities import Metric

        now = round(time.time() * 1000)
        for row in rows:
            if row.sheet:
                key = f"{row.phase}/{SHEET}"
                self._client.log_image(self._id, row.sheet, key=key, step=row.step, synchronous=True)
        metrics = [
            Metric(f"{row.phase}/{name}", value, now, row.step)
            for row in rows
            for name, value in row.values.items()
        ]
        self._client.log_batch(self._id, metrics, synchronous=True)

    def close(self, error: BaseException | None) -> None:
        status = "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED" if error else "FINISHED"
        self._client.set_terminated(self._id, status)


class WandbTracker:
    def __init__(self) -> None:
        import wandb

        own = wandb.setup().settings
        if own.mode in ("online", "shared") and not wandb.login(prompt=False, verify=False):
            raise RayganError(
                "Weights & Biases has no key. Run `wandb login`, or set WANDB_API_KEY or WANDB_MODE=offline."
            )
        self._project, self._defined = own.project or PROJECT, set[str]()

    def open(self, run_id: str | None, name: str, settings: Mapping[str, Any]) -> str:
        import wandb

        self._run = wandb.init(
            project=self._project,
            id=run_id,
            name=name,
            resume="allow",
            reinit="create_new",  # Beside any run that the user's program has.
            # This process only waits for the workers, so its output and its machine say little.
            settings=wandb.Settings(
                console="off",
                quiet=True,
                disable_git=True,
                save_code=False,
                x_disable_meta=True,
                x_disable_stats=True,
                x_disable_machine_info=True,
                x_save_requirements=False,
            ),
        )
        self._run.config.update(dict(settings), allow_val_change=True)
        return self._run.id

    def log(self, rows: Sequence[Row], first: int) -> None:
        import wandb

        # W&B's own step may never go back, so each phase is plotted against a step of its own.
        for number, row in enumerate(rows, start=first):
            sheet = {SHEET: wandb.Image(row.sheet, file_type="jpg")} if row.sheet else {}
            values = {f"{row.phase}/{name}": value for name, value in {**row.values, **sheet}.items()}
            for name in values.keys() - self._defined:
                self._run.define_metric(name, step_metric=f"{row.phase}/step")
            self._defined.update(values)
            self._run.log({f"{row.phase}/step": row.step, **values}, step=number, commit=True)

    def close(self, error: BaseException | None) -> None:
        self._run.finish(exit_code=int(error is not None))
