"""`raygan train`, from the request to the finished run."""

import contextlib
from collections.abc import Iterable, Sequence

from upath import UPath

from raygan.cluster.connection import (
    connected,
    has_accelerators,
    has_cluster,
    is_elastic,
    refuse_temporary_output,
)
from raygan.cluster.demand import Demand, choose_device
from raygan.cluster.observer import Observer
from raygan.cluster.preparing import prepare_and_tell
from raygan.cluster.reach import Reach
from raygan.data.records import Item
from raygan.data.store import Store
from raygan.files import locate
from raygan.networks.backbones import Inception, ResNetPyramid, VggDetails
from raygan.networks.pretrained import is_weights_file, load_pretrained
from raygan.networks.system import needs_vgg
from raygan.settings import Settings, Size
from raygan.training.planning import Request, begin, planned_run, with_micro_batches
from raygan.training.run import Run


def train(request: Request, observer: Observer, lenders: Sequence[Run] = ()) -> Run:
    """A phase that one of `lenders` has finished with the same settings is not trained again."""
    refuse_temporary_output(request.out)

    def preparer(items: Iterable[Item], out: UPath) -> Store:
        if is_elastic():  # Before the wait, not after it.
            Reach(out.parent).check(choose_device(request.device).upper())
        return prepare_and_tell(items, out, observer)

    with contextlib.ExitStack() as stack:
        if has_cluster():  # A Ray of our own starts only once nothing is left to refuse.
            stack.enter_context(connected())
        run = stack.enter_context(planned_run(request, default_size, preparer, observer.say))
        if not run.phases_left():
            observer.say("Every phase is finished.")
            return run
        demand = Demand.of(
            choose_device(request.device, run.settings), request.workers, run.settings.micro_batches
        )
        run = with_micro_batches(run, request.workers.most if request.workers else demand.counts[-1])
        fetch_backbones(run.settings)
        with connected():
            from raygan.cluster.supervising import supervise

            reach = reach_of(run)
            reach.check(demand.kind)
            begin(run, lenders, observer.say)
            supervise(run, demand, reach, observer)
    return run


def default_size() -> Size:
    return "paper" if has_accelerators() else "tiny"


def fetch_backbones(settings: Settings) -> None:
    """Before any worker starts, so that missing weights fail at once."""
    if settings.model.encoders.backbones == "pretrained" and settings.pretrained.encoders is None:
        load_pretrained(Inception(), settings.pretrained)
    if needs_vgg(settings.model, settings.loss.perceptual > 0):
        load_pretrained(VggDetails(), settings.pretrained)
    if settings.loss.pyramid:
        load_pretrained(ResNetPyramid(), settings.pretrained)


def reach_of(run: Run) -> Reach:
    pretrained = run.settings.pretrained
    files = filter(is_weights_file, (pretrained.inception, pretrained.vgg, pretrained.resnet))
    inputs = (run.record.data.store, run.settings.validation.judge, *files)
    return Reach(run.folder, [locate(place) for place in inputs if place])
