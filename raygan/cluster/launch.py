"""`raygan train`, from the request to the finished run."""

import contextlib
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from upath import UPath

from raygan.cluster.allocation import WorkerRequest, choose_device
from raygan.cluster.captioning import write_captions
from raygan.cluster.connection import (
    connected,
    has_accelerators,
    is_elastic,
    joined_cluster,
    refuse_temporary_output,
)
from raygan.cluster.estimating import describe_costs, duration, has_long_later_phase, measure_costs
from raygan.cluster.observer import Observer
from raygan.cluster.preflight import NodeCheck, check_live_nodes, marked, preflight
from raygan.cluster.preparing import prepare_and_summarise
from raygan.data.records import Item
from raygan.data.store import STORE, Store
from raygan.files import locate, remove_folder
from raygan.networks.pretrained import is_weights_file
from raygan.parts import own_files, parts_environment
from raygan.settings import Size
from raygan.training import trackers
from raygan.training.budget import Costs, fitted_to_budget
from raygan.training.checks import build_networks
from raygan.training.deadline import Deadline
from raygan.training.planning import (
    TrainRequest,
    begin,
    planned_run,
    refuse_used,
    with_micro_batches,
    with_precision,
)
from raygan.training.run import RUN, Run, Stop
from raygan.training.tracking import send_unsent, tracking


def train(request: TrainRequest, observer: Observer, reuse_from: Sequence[Run] = ()) -> Run:
    """A phase that a run in `reuse_from` has finished with the same settings is not trained again."""
    started = time.monotonic()
    refuse_temporary_output(request.out)
    with _planned(request, observer) as run:
        tracker = trackers.connect(run.settings)
        if not (run.phases_left() or _has_new_budget(request, run)):
            observer.say("Every phase is finished.")
            send_unsent(run, tracker, observer.say)
            return run
        run, workers = _with_workers(request, run)
        with _on_checked_nodes(run, workers, observer, reuse_from) as (run, check):
            costs, deadline, has_budget = None, None, _has_new_budget(request, run)
            if has_budget or has_long_later_phase(run):
                run, costs = _timed(request, run, workers, observer, started)
                deadline = Deadline(run, costs, time.monotonic()) if has_budget else None
                observer.say(f"The run will take about {duration(costs.total(run))}.")
            begin(run, reuse_from)
            with tracking(run, tracker, observer.say):
                _train_begun(run, workers, observer, check, costs=costs, deadline=deadline)
                if deadline and deadline.steps:
                    run = deadline.shortened()
                    run.save()
                    observer.say(f"The run is slower than it was timed, so {deadline.phase} will end sooner.")
                    _train_begun(run, workers, observer, check, costs=costs)
        return run


def dry_run(request: TrainRequest, observer: Observer) -> list[str]:
    """The lines of a table of what each phase would take. Nothing is left in `request.out`."""
    started, folder = time.monotonic(), locate(request.out)
    with contextlib.ExitStack() as stack:
        if not RUN.is_in(folder):  # Beside it, since the workers must reach any data that is prepared.
            refuse_used(folder)
            scratch = folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}.partial")
            stack.callback(remove_folder, scratch)
            request = replace(request, out=str(scratch))
        run = stack.enter_context(_planned(request, observer))
        if not (run.phases_left() or _has_new_budget(request, run)):
            return ["Every phase is finished."]
        run, workers = _with_workers(request, run)
        with _on_checked_nodes(run, workers, observer, ()) as (run, _):
            return list(describe_costs(*_timed(request, run, workers, observer, started, apart=True)))


def train_planned(
    run: Run,
    workers: WorkerRequest,
    observer: Observer,
    reuse_from: Sequence[Run] = (),
    related: Sequence[Run] = (),
    stop: Stop | None = None,
    relayed_signal: Callable[[], int] = lambda: 0,
) -> Run:
    with _on_checked_nodes(run, workers, observer, [*reuse_from, *related]) as (run, check):
        begin(run, reuse_from)
        _train_begun(run, workers, observer, check, stop, relayed_signal)
    return run


@contextlib.contextmanager
def _planned(request: TrainRequest, observer: Observer) -> Iterator[Run]:
    def preparer(items: Iterable[Item], out: UPath, photo_side: int) -> Store:
        # Preparing may take long, so check the device and the storage first.
        device = choose_device(request.device)
        if is_elastic():
            with marked(out.parent) as place:
                check_live_nodes(NodeCheck(device, [place]))
        if not STORE.is_in(out):
            write_captions(request.data, request.hints, request.device, observer)
        return prepare_and_summarise(items, out, observer, photo_side=photo_side)

    with joined_cluster(), planned_run(request, default_size, preparer, observer.say) as run:
        yield run


def _with_workers(request: TrainRequest, run: Run) -> tuple[Run, WorkerRequest]:
    device = choose_device(request.device, run.settings)
    workers = WorkerRequest.of(device, request.workers, run.settings.micro_batches)
    run = with_micro_batches(run, request.workers.most if request.workers else workers.most)
    parts_environment()  # Refuses parts that workers could not load.
    build_networks(run.settings)
    return run, workers


@contextlib.contextmanager
def _on_checked_nodes(
    run: Run, workers: WorkerRequest, observer: Observer, related: Sequence[Run]
) -> Iterator[tuple[Run, NodeCheck]]:
    """With Ray up. A new run takes the precision of the `related` runs, so that they are comparable."""
    with marked(run.folder) as out:
        places = [out, *((place, place) for place in _inputs(run))]
        check = NodeCheck(workers.device, places, run.settings.runtime.compile)
        support = preflight(workers, check, observer.say)
        run = with_precision(run, related, workers.device, support.bfloat16)
        if support.compile_problem:
            observer.say(f"warning: {support.compile_problem} Training without it, which is slower.")
        if run.settings.runtime.precision == "bfloat16" and not support.bfloat16:
            observer.say(
                "warning: This run is in bfloat16, which the workers' device only emulates. "
                "runtime.precision=float32 is faster there."
            )
        with connected():
            yield run, check


def _has_new_budget(request: TrainRequest, run: Run) -> bool:
    return request.minutes not in (None, run.record.minutes)


def _timed(
    request: TrainRequest,
    run: Run,
    workers: WorkerRequest,
    observer: Observer,
    started: float,
    *,
    apart: bool = False,
) -> tuple[Run, Costs]:
    observer.say("Timing a few steps of each phase.")
    if not (request.minutes and _has_new_budget(request, run)):
        return run, measure_costs(run, workers, run.phases_left(), apart=apart)
    costs = measure_costs(run, workers, run.settings.active_phases, apart=apart)
    fitted = fitted_to_budget(run, costs, request.minutes, time.monotonic() - started)
    if (photos := fitted.record.data.training_photos) < (total := run.record.data.training_photos):
        observer.say(
            f"In this time, the layouts of only {photos:,} of the {total:,} photos can be found. "
            "The run keeps to those. For more, start a new run --from it."
        )
    return fitted, costs


def _train_begun(
    run: Run,
    workers: WorkerRequest,
    observer: Observer,
    check: NodeCheck,
    stop: Stop | None = None,
    relayed_signal: Callable[[], int] = lambda: 0,
    costs: Costs | None = None,
    deadline: Deadline | None = None,
) -> None:
    from raygan.cluster.monitor import Monitor

    if not run.has_reached(stop):
        Monitor(run, workers, observer, costs, deadline).train(check, stop, relayed_signal)


def default_size() -> Size:
    return "paper" if has_accelerators() else "tiny"


def _inputs(run: Run) -> list[str]:
    files = (source for _, source in run.settings.pretrained if source and is_weights_file(source))
    places = (run.record.data.store, run.settings.validation.judge, *files, *own_files())
    return [place for place in places if place]
