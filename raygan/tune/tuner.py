"""Handing the trials to Ray Tune, with ASHA to stop the poor ones."""

import contextlib
import os
import uuid
from collections.abc import Callable
from concurrent.futures import wait
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler, TrialScheduler
from ray.tune.search import Searcher
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raygan.cluster.signals import SAVING, GracefulStop, handling_stops, in_background
from raygan.cluster.trainer import REPORT_SECONDS, ray_storage
from raygan.environment import cache_environment, temporary_environment
from raygan.errors import Stopped
from raygan.files import remove_folder
from raygan.parts import parts_environment
from raygan.tune.suggesting import suggest
from raygan.tune.trial import REDUCTION, RUNGS, Trainer
from raygan.tune.trial_store import Trial

_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",  # The newer reporter prints even at verbose=0.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # The trial store and the runs have all the logs.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Or Ctrl-C would look like a finished sweep.
}


class _StoredSearcher(Searcher):
    """Hands out trial numbers in order, and suggests values for a trial that is not stored yet."""

    def __init__(self, trainer: Trainer, changed: Callable[[], object], stop: GracefulStop) -> None:
        super().__init__(metric="score", mode="max")
        self._stop = stop
        self._space, self._trial_store, self._changed = trainer.space, trainer.trial_store, changed
        self._numbers: dict[str, int] = {}

    def suggest(self, trial_id: str) -> dict[str, Any] | str:  # type: ignore[override]
        if self._stop.signal:
            return Searcher.FINISHED
        number = self._numbers[trial_id] = len(self._numbers)
        if self._trial_store.trial(number) is None:
            values = suggest(self._space, number, self._trial_store.trials())
            self._trial_store.save(Trial(number=number, values=values))
            self._changed()
        return {"number": number}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self._changed()

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        trial = self._trial_store.trial(self._numbers[trial_id])
        if trial and trial.status == "running" and not (error or self._stop.signal):
            self._trial_store.save(trial.model_copy(update={"status": "stopped early"}))
        self._trial_store.prune()
        self._changed()

    # Tune pickles its searcher for a restore that is never used.
    def __getstate__(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass


class _Asha(ASHAScheduler):
    """The recipe's own values always run to the end, since they are what the best is compared with."""

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        decision = super().on_trial_result(tune_controller, trial, result)
        return TrialScheduler.CONTINUE if trial.config["number"] == 0 else decision


class _SignalActor:
    """Relays the command's Ctrl-C or SIGTERM to the trials."""

    def __init__(self) -> None:
        self._signal = 0

    def set(self, number: int) -> None:
        self._signal = number

    def get(self) -> int:
        return self._signal


@temporary_environment(_ENVIRONMENT)  # The user's program may have sweeps of its own.
def run_trials(
    trainer: Trainer, at_once: int, changed: Callable[[], object], say: Callable[[str], object]
) -> list[Exception]:
    """Returns the errors of the trials that failed. Divergence is not an error."""
    scratch = trainer.trial_store.folder / ".ray"
    stop = GracefulStop()
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    relay: Any = ray.remote(_SignalActor).options(num_cpus=0, scheduling_strategy=here).remote()

    inherited = parts_environment() | cache_environment()

    def trainable(config: dict[str, Any]) -> None:
        os.environ.update(inherited)
        with contextlib.suppress(Stopped):
            trainer(config["number"], tune.report, lambda: ray.get(relay.get.remote()))

    tuner = tune.Tuner(
        # This only waits for its workers. If it took a CPU, a trial that needs them all would never start.
        tune.with_resources(trainable, {"cpu": 0, "memory": 1e6}),
        tune_config=tune.TuneConfig(
            search_alg=_StoredSearcher(trainer, changed, stop),
            scheduler=_Asha("ninths", "score", "max", RUNGS[-1], trainer.rungs[0], REDUCTION),
            num_samples=max(trainer.space.trials, len(trainer.trial_store.trials())),
            max_concurrent_trials=at_once,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(name=f"raygan-{uuid.uuid4().hex[:12]}", verbose=0, **ray_storage(scratch)),
    )
    try:
        fitting = in_background(tuner.fit)
        with handling_stops(stop):
            while not (stop.signal or wait([fitting], REPORT_SECONDS).done):
                pass
            if stop.signal:
                say(SAVING)
                relay.set.remote(stop.signal)
                raise Stopped(stop.signal, is_saved=not fitting.result().errors)
        return list(fitting.result().errors)
    finally:
        remove_folder(scratch)
