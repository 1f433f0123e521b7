"""The training loop. Every worker of a process group runs it, and rank 0 writes the files."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from raygan.data.batches import Batch, MicroBatches
from raygan.data.loader import Share
from raygan.data.store import Store
from raygan.data.subsets import Subset
from raygan.errors import DivergedError
from raygan.networks.system import System
from raygan.networks.text_encoder import tokenizer_for
from raygan.objectives import Terms
from raygan.parts import blaming_own_parts
from raygan.recipes.declared import makes_model, reads_layouts, trains_encoders
from raygan.training import checkpoints
from raygan.training.checks import try_own_parts
from raygan.training.ema import EMA
from raygan.training.layouts import PatchReader, fit_finder, layout_table
from raygan.training.progress import Progress, Throughput
from raygan.training.publishing import publish_encoders
from raygan.training.recorder import Recorder, recording
from raygan.training.run import Run, Stop
from raygan.training.runtime import Runtime
from raygan.training.starting import load_backbones, starting_system
from raygan.training.step import Step

# Rank 0 calls it after each step. If it returns true, the run saves and stops.
Report = Callable[[Progress], object]


def train(
    run: Run,
    device: torch.device,
    report: Report = lambda _: None,
    warn: Callable[[str], object] = lambda _: None,
    stop: Stop | None = None,
) -> None:
    """Train the phases that are left, each from its last checkpoint."""
    settings, left, system = run.settings, run.phases_left(), starting_system(run)
    subsets = run.subsets(Store(run.record.data.store))
    # Control flags go over a CPU process group, so that sending them does not synchronise the GPUs.
    hosts: Any = dist.new_group(backend="gloo") if dist.get_backend() != "gloo" else None
    context = WorkerContext(Runtime.choose(device, settings.runtime), hosts, report, warn)
    try_own_parts(settings, context.runtime)
    for phase in settings.active_phases:
        is_last = phase == (stop.phase if stop else settings.active_phases[-1])
        if phase in left:
            # Encoders that this command did not train may come from a reused phase, or be pretrained.
            if (
                phase == left[0]
                and dist.get_rank() == 0
                and not (trains_encoders(settings, phase) or settings.pretrained.encoders)
            ):
                publish_encoders(run, system)
            last_step = stop.step if stop and is_last else run.steps_wanted(phase)
            with blaming_own_parts(f"The {phase} phase"):
                if not Phase(run, phase, last_step, system, subsets, context).train():
                    return
        if is_last:
            return
        # From the file even if it was just trained: all workers, and a resumed run, then agree exactly.
        checkpoints.load_result(run, phase, system)


class WorkerContext(NamedTuple):
    """What all of a worker's phases share."""

    runtime: Runtime
    hosts: dist.ProcessGroup | None
    report: Report
    warn: Callable[[str], object]


class Phase:
    def __init__(
        self,
        run: Run,
        name: str,
        last_step: int,
        system: System,
        subsets: tuple[Subset, Subset],
        context: WorkerContext,
    ) -> None:
        self.run, self.name, self.subsets, self.context = run, name, subsets, context
        self.settings, self.schedule, self.training = run.settings, run.settings.schedule(name), subsets[0]
        self.images_per_step = self.settings.images_per_step(name)
        self.first_step, self.last_step = run.steps_done(name) + 1, last_step
        self.layouts = None
        if system.prior and reads_layouts(self.settings, name):
            self.layouts = layout_table(
                run, self.training, system.prior.statistics, context.runtime, context.hosts, context.warn
            )
        if system.finder and not system.prior and makes_model(self.settings, name):
            reader = functools.partial(PatchReader, self.settings, context.runtime)
            fit_finder(run, self.training, system.finder, reader, context.hosts)
        self.step = Step(system, self.settings, name, context.runtime)
        load_backbones(self.step.objective.backbones, self.settings.pretrained)
        self.ema = EMA(system, self.step.objective.trains, self.schedule.average_half_life_images)
        if self.first_step > 1:
            checkpoints.restore(run, name, self.step, self.ema)

    def train(self) -> bool:
        """Whether the run is to go on."""
        own = recording(self.run, self.name, self.ema.system, self.subsets, self.context.warn)
        try:
            with own if dist.get_rank() == 0 else contextlib.nullcontext() as recorder:
                goes_on = self._take_steps(recorder)
        except DivergedError as error:
            saved = self.run.steps_done(self.name)
            kept = f"The checkpoint of step {saved} is intact" if saved else "It had no checkpoint yet"
            raise DivergedError(
                f"The {self.name} phase diverged: {error}.\n"
                f"{kept}. Try a lower learning rate or loss weight, in a new run."
            ) from error
        dist.barrier(self.context.hosts)
        return goes_on

    def _take_steps(self, recorder: Recorder | None) -> bool:
        batches = self._batches()
        throughput = Throughput(self.name, self.last_step, self.images_per_step)
        unread: list[Terms] = []
        for number in range(self.first_step, self.last_step + 1):
            asked_at = time.perf_counter()
            micro_batches = list(itertools.islice(batches, len(self.step.own)))
            throughput.data_arrived(asked_at)

            for engine in self.step.engines.values():
                engine.scale_learning_rate(self._decay(number))
            unread.append(self.step(micro_batches, number))
            self.ema.update(self.images_per_step, number * self.images_per_step)

            progress = throughput.step_taken(number)
            is_leaving, is_save_due = self._agree(recorder, progress)
            is_last = is_leaving or number == self.last_step
            if is_last or number == 1 or number % self.settings.logging.every_steps == 0:
                losses = _read_losses(unread, number)
                unread.clear()
                state = checkpoints.gather_state(self.step, self.ema) if is_last or is_save_due else None
                if recorder and state:
                    recorder.save(
                        progress, losses, state, is_last, is_urgent=is_leaving and number < self.last_step
                    )
                elif recorder:
                    recorder.log(progress, losses)
            if is_leaving:
                return False
        return True

    def _agree(self, recorder: Recorder | None, progress: Progress) -> list[bool]:
        """Rank 0 broadcasts whether to stop, and whether a save is due."""
        own = [bool(self.context.report(progress)), recorder.is_save_due()] if recorder else [False, False]
        if dist.get_world_size() == 1:
            return own
        flags = torch.tensor(own, dtype=torch.uint8)
        dist.broadcast(flags, 0, self.context.hosts)
        return flags.bool().tolist()

    def _batches(self) -> Iterator[Batch]:
        """This worker's share of each step's micro-batches, which are numbered through the whole phase."""
        series = MicroBatches(
            self.training,
            tokenizer_for(self.settings.model.encoders, self.run.record.vocabulary),
            seed=self.settings.seed,
            phase=self.name,
            batch_size=self.schedule.batch_size,
            image_size=self.step.objective.image_size,
            settings=self.settings.data,
            second_captions=self.step.objective.second_captions,
            layouts=self.layouts,
        )
        steps = range(self.first_step - 1, self.last_step)
        share = Share(series, steps, self.settings.micro_batches_per_step, self.step.own)
        device, processes = self.context.runtime.device, self.context.runtime.loader_processes
        loader = share.loader(processes, pin_memory=device.type == "cuda")
        return (batch.to(device) for batch in loader)

    def _decay(self, step: int) -> float:
        own, steps = self.schedule, self.run.steps_wanted(self.name)
        ramps = [step / own.warmup_steps] if own.warmup_steps else []
        ramps += [(steps + 1 - step) / (own.cooldown * steps)] if own.cooldown else []
        epoch = (step - 1) * self.images_per_step // len(self.training)
        return max((1 - own.decay) ** (epoch // own.decay_every_epochs), own.decay_floor) * min([1, *ramps])


def _read_losses(steps: list[Terms], last_step: int) -> dict[str, float]:
    """Each term's mean over these steps and all workers: the loop's only read from the device."""
    latest = {name: value for terms in steps for name, value in terms.items()}
    # A lazy penalty counts as zero on the steps that skip it.
    names, zero = list(latest), torch.zeros_like(next(iter(latest.values())))
    values = torch.stack([terms.get(name, zero) for terms in steps for name in names]).view(len(steps), -1)
    dist.all_reduce(values)
    values = values.cpu() / dist.get_world_size()
    if not values.isfinite().all():
        # Report the earliest term, since a NaN then spreads to the others through the weights.
        row, column = (~values.isfinite()).nonzero()[0].tolist()
        step = last_step - len(steps) + 1 + row
        raise DivergedError(f"the loss term {names[column]} was {values[row, column].item()} at step {step}")
    return dict(zip(names, values.mean(0).tolist(), strict=True))
