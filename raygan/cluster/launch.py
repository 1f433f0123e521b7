"""`raygan train`, from the request to the finished run."""

from collections.abc import Sequence

from raygan.cluster.connection import connected, has_accelerators, refuse_temporary_output
from raygan.cluster.observer import Observer
from raygan.cluster.placement import live_capacity
from raygan.errors import RayganError
from raygan.networks.backbones import Inception, VggDetails
from raygan.networks.pretrained import load_pretrained
from raygan.networks.system import photo_parts
from raygan.settings import Settings, Size
from raygan.training.planning import Request, planned_run, with_workers
from raygan.training.run import Run
from raygan.training.sharing import borrow


def train(request: Request, observer: Observer, lenders: Sequence[Run] = ()) -> Run:
    """A phase that one of `lenders` has finished with the same settings is not trained again."""
    refuse_temporary_output(request.out)
    with planned_run(request, default_size, observer.photo_prepared) as run:
        if not run.phases_left():
            observer.say("Every phase is finished.")
            return run
        fetch_backbones(run.settings)
        with connected():
            from raygan.cluster.workers import fit

            capacity = live_capacity()
            available = capacity.workers(request.workers)
            run, workers = with_workers(run, available)
            resources = capacity.resources_per_worker(workers)
            if aside := run.set_aside_outdated():
                observer.say(f"The later phases must train again. What they had is in {aside}.")
            run.save()
            borrow(run, lenders)
            observer.say(_describe(run, workers, available, "GPU" if capacity.gpus else "CPU"))
            fit(run, workers, resources, observer)
        if run.phases_left():
            raise RayganError(
                f"The workers saved to their own {run.folder}, not this machine's. "
                "Give --out a shared folder or a URL."
            )
    return run


def default_size() -> Size:
    return "paper" if has_accelerators() else "tiny"


def fetch_backbones(settings: Settings) -> None:
    """Before Ray starts, so that missing weights fail at once."""
    if settings.model.encoders.backbones == "pretrained":
        if settings.pretrained.encoders is None:
            load_pretrained(Inception(), settings.pretrained)
        if settings.loss.perceptual or "details" in photo_parts(settings.model):
            load_pretrained(VggDetails(), settings.pretrained)


def _describe(run: Run, workers: int, available: int, kind: str) -> str:
    settings, phase = run.settings, run.phases_left()[0]
    message = (
        f"Training {settings.recipe} at {settings.size} size on {run.record.data.training_photos:,} photos, "
        f"with {workers} {kind} worker{'s' * (workers > 1)}"
    )
    if workers < available:
        message += f" (the number must divide the run's micro_batches={settings.micro_batches})"
    if run.steps_done(settings.phases[0]):
        message += f", resuming {phase} after step {run.steps_done(phase):,}"
    return f"{message}."
