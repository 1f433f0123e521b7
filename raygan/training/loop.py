"""The training loop. Every worker of a process group runs it; the first one writes."""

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
from raygan.networks.system import System
from raygan.objectives import Terms
from raygan.training import checkpoints
from raygan.training.average import Average
from raygan.training.journal import Journal
from raygan.training.progress import Pace, Progress
from raygan.training.publishing import publish
from raygan.training.run import Run
from raygan.training.runtime import Runtime
from raygan.training.step import Step, initial_system


def train(run: Run, device: torch.device, report: Callable[[Progress], object] = lambda _: None) -> None:
    """Train the phases that are left, each from its last checkpoint."""
    settings, left = run.settings, run.phases_left()
    runtime = Runtime.choose(device, settings.runtime)
    system = initial_system(settings, len(Vocabulary(run.record.vocabulary)))
    system.load_backbones(settings.pretrained)
    for phase in settings.phases:
        if phase in left:
            try:
                Phase(run, phase, system, runtime).train(report)
            except DivergedError as error:
                saved = run.steps_done(phase)
                kept = f"The checkpoint of step {saved} is intact" if saved else "It had no checkpoint yet"
                raise DivergedError(
                    f"The {phase} phase diverged: {error}.\n"
                    f"{kept}. Try a lower learning rate or loss weight, in a new run."
                ) from error
            dist.barrier()
        # From the file even if it was just trained: all workers, and a resumed run, then agree exactly.
        checkpoints.load_result(run, phase, system)


class Phase:
    def __init__(self, run: Run, name: str, system: System, runtime: Runtime) -> None:
        self.run, self.name, self.runtime = run, name, runtime
        self.settings, self.schedule = run.settings, run.settings.schedule(name)
        self.images_per_step = self.settings.images_per_step(name)
        self.accumulation = self.settings.micro_batches_per_step // dist.get_world_size()
        self.first_step, self.last_step = run.steps_done(name) + 1, run.steps_wanted(name)
        store = Store(run.record.data.store)
        self.training, self.validation = training_and_validation(store, self.settings.data.validation_share)
        self.step = Step(system, self.settings, name, runtime, self.accumulation)
        self.average = Average(system, self.step.objective.trains, self.schedule.average_half_life_images)
        if self.first_step > 1:
            checkpoints.restore(run, name, self.step, self.average)

    def train(self, report: Callable[[Progress], object]) -> None:
        journal = Journal(self.run, self.name, self.first_step - 1) if dist.get_rank() == 0 else None
        try:
            self._take_steps(journal, report)
        finally:
            if journal:
                journal.close()

    def _take_steps(self, journal: Journal | None, report: Callable[[Progress], object]) -> None:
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
                if journal:
                    journal.record(progress, losses)
                    if number == self.last_step or time.monotonic() - saved_at >= logging.checkpoint_seconds:
                        self._save(number, journal)
                        saved_at = time.monotonic()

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
        return max((1 - self.schedule.decay_per_epoch) ** epoch, self.schedule.decay_floor)

    def _save(self, step: int, journal: Journal) -> None:
        state = checkpoints.gather_state(self.step, self.average)
        # The model comes first, so that a finished checkpoint vouches for it.
        if self.step.discriminators is not None:
            examples = self.validation if len(self.validation) > 1 else self.training
            journal.show(step, publish(self.run, self.name, step, self.average.system, examples))
        checkpoints.write_checkpoint(self.run, self.name, step, state)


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
