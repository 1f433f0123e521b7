"""`raygan tune`. All checks run before any trial starts."""

from collections.abc import Callable
from dataclasses import replace

from raygan import recipes
from raygan.cluster import launch
from raygan.cluster.allocation import WorkerRequest, choose_device
from raygan.cluster.capacity import full_capacity
from raygan.cluster.connection import connected, joined_cluster, refuse_temporary_output
from raygan.cluster.observer import Observer
from raygan.cluster.preparing import store_from
from raygan.data.store import Store
from raygan.data.subsets import training_and_validation
from raygan.devices import Device
from raygan.errors import RayganError
from raygan.files import locate
from raygan.locks import held
from raygan.recipes.declared import first_phase_to_train, makes_model
from raygan.seeds import MAX_SEED
from raygan.training import trackers
from raygan.training.checks import build_networks
from raygan.training.data_fit import fitted_to_photos, photo_side, refuse_unfit_data
from raygan.training.planning import TrainRequest, WorkerRange, absolute_paths, is_unused
from raygan.training.run import OWN_STORE, RUN, Run
from raygan.training.tracking import send_unsent
from raygan.tune import results
from raygan.tune.sweep import SearchSpace, Sweep
from raygan.tune.trial_store import SWEEP, TrialStore

Show = Callable[[TrialStore], object]  # Called whenever a trial changes.


def tune(sweep: Sweep, request: TrainRequest, observer: Observer, show: Show) -> TrialStore:
    """`request` gives the data, the folder, the size and further fixed settings."""
    refuse_temporary_output(request.out)
    trial_store = TrialStore(locate(request.out))
    folder = trial_store.folder
    if not (SWEEP.is_in(folder) or is_unused(folder)):
        raise RayganError(f"{request.out} is not empty and is not a sweep. Give a new folder to --out.")
    sweep = sweep.model_copy(update={"settings": sweep.settings | dict(request.overrides)})
    size = request.size or trial_store.saved_size() or launch.default_size()
    space = SearchSpace(sweep, size, strict=not SWEEP.is_in(folder), generator=trial_store.saved_generator())
    tracker, sent = trackers.connect(space.base), set[int]()

    def send_ended() -> None:
        """From here, since the trials' own processes may lack the tracker's credentials."""
        for trial in trial_store.trials() if tracker else ():
            own = trial_store.run_folder(trial.number)
            if trial.status != "running" and trial.number not in sent and RUN.is_in(own):
                sent.add(trial.number)
                send_unsent(Run.open(own), tracker, observer.say)

    def changed() -> None:
        show(trial_store)
        send_ended()

    with joined_cluster(), held(folder):
        device = choose_device(request.device, space.base)
        _workers(device, sweep)
        store = store_from(request.data, folder / OWN_STORE, observer, photo_side=photo_side(space.base))
        if not trial_store.trials():
            _refuse_unscorable(space, store)
        build_networks(space.base)
        trial_store.begin(space, store.fingerprint)
        trials = trial_store.trials()
        if len(trials) < space.trials or any(trial.status == "running" for trial in trials):
            workers = WorkerRange(sweep.workers, sweep.workers)
            base = TrainRequest(
                sweep.recipe, str(store.path), request.out, space.size, workers, device=device, strict=False
            )
            _search(space, trial_store, base, observer, changed)
        send_ended()
        trial_store.prune()
        results.write(space, trial_store)
    return trial_store


def _search(
    space: SearchSpace,
    trial_store: TrialStore,
    base: TrainRequest,
    observer: Observer,
    changed: Callable[[], object],
) -> None:
    with connected():
        from raygan.tune.trial import Trainer
        from raygan.tune.tuner import run_trials

        workers = _workers(choose_device(base.device), space.sweep)
        capacity = full_capacity().for_work_on(workers.device)
        at_once = max(capacity.room_for(workers.kind, workers.resources()[workers.kind]) // workers.most, 1)
        fixed: dict[str, object] = {"validation.judge": _scoring_encoders(space, trial_store, base, observer)}
        fixed |= absolute_paths(space.base)
        if "micro_batches" not in space.baseline:
            fixed["micro_batches"] = space.base.micro_batches or space.sweep.workers
        base = replace(base, overrides=fixed)
        shared = _shared_phases(space, trial_store, base, observer)
        workers.wait(observer.say)  # Here, because a waiting trial prints nothing.
        observer.say(f"Running {space.trials} trials, {at_once} at a time.")
        trainer = Trainer(space, trial_store, base, shared, workers)
        errors = run_trials(trainer, at_once, changed, observer.say)
    if errors:
        cause = getattr(errors[0], "cause", errors[0])
        if not isinstance(cause, RayganError | OSError):
            raise errors[0]
        raise RayganError(f"{len(errors)} of the trials could not end. {cause}")


def _workers(device: Device, sweep: Sweep) -> WorkerRequest:
    """The workers of one trial."""
    per_worker = sweep.gpus_per_worker if device == "gpu" else sweep.cpus_per_worker
    return WorkerRequest.of(device, WorkerRange(sweep.workers, sweep.workers), per_worker=per_worker)


def _refuse_unscorable(space: SearchSpace, store: Store) -> None:
    settings, data = space.base, space.base.data
    training, validation = training_and_validation(store, data.validation_share, data.hold_out)
    explicit = recipes.explicit_names(space.sweep.recipe, space.size, space.overrides({}))
    refuse_unfit_data(fitted_to_photos(settings, explicit, training), store, training)
    has_pictures = makes_model(settings, settings.active_phases[-1])
    if min(len(validation), settings.validation.samples) < 2 or not has_pictures:
        raise RayganError(
            "A sweep scores pictures on the validation split, and this one would have none. "
            "It needs data.validation_share, validation.samples and the synthesis phase."
        )


def _scoring_encoders(
    space: SearchSpace, trial_store: TrialStore, base: TrainRequest, observer: Observer
) -> str | None:
    """Encoders from another seed, so that no trial changes them or is trained against them."""
    if space.base.validation.judge:
        return space.base.validation.judge
    phase = first_phase_to_train(space.base.changed({"pretrained.encoders": None}), "image_encoder")
    if phase is None:  # The encoders are pretrained and frozen, so every trial has the same.
        return None
    observer.say("Training the encoders that score every trial.")
    own = {"seed": (space.base.seed + 1) % MAX_SEED, "last_phase": phase}
    overrides = space.overrides({}) | own | {"pretrained.encoders": None, "pretrained.model": None}
    request = replace(base, out=str(trial_store.folder / "judge"), overrides=overrides)
    return str(launch.train(request, observer).encoders_folder)


def _shared_phases(
    space: SearchSpace, trial_store: TrialStore, base: TrainRequest, observer: Observer
) -> Run | None:
    swept = space.tied(space.baseline)
    untouched = [phase for phase in space.base.active_phases[:-1] if not space.acts_until(phase, swept)]
    if not untouched:
        observer.say("The swept settings act in every phase, so each trial trains them all.")
        return None
    observer.say(f"Training what the swept settings do not touch, once: {' and '.join(untouched)}.")
    overrides = space.overrides({}) | dict(base.overrides) | {"last_phase": untouched[-1]}
    return launch.train(replace(base, out=str(trial_store.folder / "shared"), overrides=overrides), observer)
