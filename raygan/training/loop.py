"""The training loop. Every worker of a process group runs it; the first one writes."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

from raygan.data.batches import Batch, MicroBatches
from raygan.data.store import Store
from raygan.data.subsets import training_and_validation
from raygan.data.vocabulary import Vocabulary
from raygan.errors import DivergedError
from raygan.inference.model_folder import ENCODERS, read_encoders, write_encoders
from raygan.networks.system import System
from raygan.objectives import Terms
from raygan.training import checkpoints
from raygan.training.average import Average
from raygan.training.journal import Journal
from raygan.training.progress import Pace, Progress
from raygan.training.publishing import Publisher, publish_encoders
from raygan.training.run import Run, Stop
from raygan.training.runtime import Runtime
from raygan.training.step import Step, initial_system


def train(
    run: Run,
    device: torch.device,
    report: Callable[[Progress], object] = lambda _: None,
    warn: Callable[[str], object] = lambda _: None,
    stop: Stop | None = None,
) -> None:
    """Train the phases that are left, each from its last checkpoint."""
    settings, left = run.settings, run.phases_left()
    runtime = Runtime.choose(device, settings.runtime)
    system = initial_system(settings, len(Vocabulary(run.record.vocabulary)))
    system.load_backbones(settings.pretrained)
    if settings.pretrained.encoders:
        source = run.encoders_folder if ENCODERS.is_in(run.encoders_folder) else settings.pretrained.encoders
        card, encoders = read_encoders(source)
        system.load_state_dict(system.state_dict() | encoders.state_dict())
        if dist.get_rank() == 0:
            write_encoders(run.encoders_folder, card, system)
    for phase in settings.phases:
        last_step = stop.step if stop and stop.phase == phase else run.steps_wanted(phase)
        if phase in left:
            try:
                Phase(run, phase, last_step, system, runtime).train(report, warn)
            except DivergedError as error:
                saved = run.steps_done(phase)
                kept = f"The checkpoint of step {saved} is intact" if saved else "It had no checkpoint yet"
                raise DivergedError(
                    f"The {phase} phase diverged: {error}.\n"
                    f"{kept}. Try a lower learning rate or loss weight, in a new run."
                ) from error
            dist.barrier()
        if stop and stop.phase == phase:
            return
        # From the file even if it was just trained: all workers, and a resumed run, then agree exactly.
        checkpoints.load_result(run, phase, system)
        if phase == "matching" and phase not in left and dist.get_rank() == 0:
            publish_encoders(run, system)  # The phase may have been borrowed.


class Phase:
    def __init__(self, run: Run, name: str, last_step: int, system: System, runtime: Runtime) -> None:
        self.run, self.name, self.runtime = run, name, runtime
        self.settings, self.schedule = run.settings, run.settings.schedule(name)
        self.images_per_step = self.settings.images_per_step(name)
        self.accumulation = self.settings.micro_batches_per_step // dist.get_world_size()
        self.first_step, self.last_step = run.steps_done(name) + 1, last_step
        store = Store(run.record.data.store)
        self.training, self.validation = training_and_validation(store, self.settings.data.validation_share)
        self.step = Step(system, self.settings, name, runtime, self.accumulation)
        self.average = Average(system, self.step.objective.trains, self.schedule.average_half_life_images)
        if self.first_step > 1:
            checkpoints.restore(run, name, self.step, self.average)

    def train(self, report: Callable[[Progress], object], warn: Callable[[str], object]) -> None:
        if dist.get_rank() != 0:
            self._take_steps(None, None, report)
            return
        publisher = None
        if self.step.discriminators is not None:
            publisher = Publisher(
                self.run, self.name, self.average.system, self.training, self.validation, warn
            )
        with contextlib.closing(Journal(self.run, self.name, self.first_step - 1)) as journal:
            self._take_steps(journal, publisher, report)

    def _take_steps(
        self, journal: Journal | None, publisher: Publisher | None, report: Callable[[Progress], object]
    ) -> None:
        logging = self.settings.logging
        batches = self._batches()
        pace = Pace(self.name, self.last_step, self.images_per_step)
        unread: list[Terms] = []
        saved_at = time.monotonic()
        for number in range(self.first_step, self.last_step + 1):
            asked_at = time.perf_counter()
            micro_batches = list(itertools.islice(batches, self.accumulation))
            pace.data_arrived(asked_at)

            for side in self.step.sides.values():
                side.scale_learning_rate(self._decay(number))
            unread.append(self.step(micro_batches))
            self.average.update(self.images_per_step, number * self.images_per_step)

            progress = pace.step_taken(number)
            if journal:
                report(progress)
            if number % logging.every_steps == 0 or number in (1, self.last_step):
                losses = _read_losses(unread, number)
                unread.clear()
                if journal and (
                    number == self.last_step or time.monotonic() - saved_at >= logging.checkpoint_seconds
                ):
                    self._save(progress, losses, journal, publisher)
                    saved_at = time.monotonic()
                elif journal:
                    journal.record(progress, losses, None)

    def _batches(self) -> Iterator[Batch]:
        """This worker's share of each step's micro-batches, which are numbered through the whole phase."""
        series = MicroBatches(
            self.training,
            Vocabulary(self.run.record.vocabulary),
            seed=self.settings.seed,
            phase=self.name,
            batch_size=self.schedule.batch_size,
            image_size=self.step.objective.image_size,
            settings=self.settings.data,
            second_captions=self.step.objective.second_captions,
        )
        per_step = self.settings.micro_batches_per_step
        own = range(
            (self.first_step - 1) * per_step + dist.get_rank(),
            self.last_step * per_step,
            dist.get_world_size(),
        )
        device, processes = self.runtime.device, self.runtime.loader_processes
        loader = DataLoader(
            series, None, sampler=own, num_workers=processes, pin_memory=device.type == "cuda"
        )
        return (batch.to(device) for batch in loader)

    def _decay(self, step: int) -> float:
        epoch = (step - 1) * self.images_per_step // len(self.training)
        decays = epoch // self.schedule.decay_every_epochs
        return max((1 - self.schedule.decay) ** decays, self.schedule.decay_floor)

    def _save(
        self, progress: Progress, losses: dict[str, float], journal: Journal, publisher: Publisher | None
    ) -> None:
        step, state = progress.step, checkpoints.gather_state(self.step, self.average)
        validation = publisher.validate(step) if publisher else None
        journal.record(progress, losses, validation)
        # The models come first, so that a finished checkpoint vouches for them.
        if publisher:
            journal.show(step, publisher.publish(step))
        elif step == self.run.steps_wanted(self.name):
            publish_encoders(self.run, self.average.system)
        if publisher and validation:
            publisher.keep_if_best(step, validation)
        checkpoints.write_checkpoint(self.run, self.name, step, state)
        checkpoints.prune(self.run, self.name)


def _read_losses(steps: list[Terms], last_step: int) -> dict[str, float]:
    """Each term's mean over these steps and all workers: the loop's only read from the device."""
    names = list(steps[0])
    values = torch.stack([value for terms in steps for value in terms.values()]).view(len(steps), -1)
    dist.all_reduce(values)
    values = values.cpu() / dist.get_world_size()
    if not values.isfinite().all():
        # The first in order of computation is the cause; it spreads to the others through the weights.
        row, column = (~values.isfinite()).nonzero()[0].tolist()
        step = last_step - len(steps) + 1 + row
        raise DivergedError(f"the loss term {names[column]} was {values[row, column].item()} at step {step}")
    return dict(zip(names, values.mean(0).tolist(), strict=True))
