"""Rank 0's duties in a phase: logging, deciding when to save, and saving."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from torch import Tensor

from raygan.data.subsets import Subset
from raygan.networks.system import System
from raygan.recipes.declared import makes_model, trains_encoders
from raygan.training import checkpoint_files
from raygan.training.checkpoints import finite_copy
from raygan.training.logger import MetricsLogger
from raygan.training.progress import Progress
from raygan.training.publishing import Publisher, publish_encoders
from raygan.training.run import Run
from raygan.training.saver import Saver, Write


@dataclass
class Recorder:
    run: Run
    phase: str
    averaged: System
    logger: MetricsLogger
    saver: Saver
    publisher: Publisher | None
    warn: Callable[[str], object]
    _saved_at: float = field(default_factory=time.monotonic)

    def is_save_due(self) -> bool:
        """A save in progress delays the next, unless `checkpoint_seconds` is 0."""
        seconds = self.run.settings.logging.checkpoint_seconds
        return not seconds or (not self.saver.is_busy() and time.monotonic() - self._saved_at >= seconds)

    def log(self, progress: Progress, losses: dict[str, float]) -> None:
        self.logger.record(progress, losses, None)

    def save(
        self,
        progress: Progress,
        losses: dict[str, float],
        live: Mapping[str, Tensor],
        is_last: bool,
        *,
        is_urgent: bool,
    ) -> None:
        """An urgent save skips validation, which can take longer than a stopped job's grace period."""
        run, phase, step, publisher = self.run, self.phase, progress.step, self.publisher
        state = finite_copy(live)
        self.saver.wait()  # The best model so far is read below.
        validation = publisher.validate(step) if publisher and not is_urgent else None
        self.logger.record(progress, losses, validation)
        # The checkpoint is written last, so if it exists, the rest does too.
        writes: list[Write] = [self._set_aside_outdated]
        if publisher:
            writes += [
                self.logger.sheet_write(step, publisher.sheet()),
                publisher.model_write(step, validation),
            ]
        elif step == run.steps_wanted(phase) and trains_encoders(run.settings, phase):
            writes.append(functools.partial(publish_encoders, run, self.averaged))
        writes += [
            self.logger.upload(),
            functools.partial(checkpoint_files.write_checkpoint, run, phase, step, state),
            functools.partial(checkpoint_files.prune, run, phase),
        ]
        self.saver.start(f"Step {step:,} of {phase}", writes)
        if is_last:
            self.saver.wait(is_last=True)
        self._saved_at = time.monotonic()

    def _set_aside_outdated(self) -> None:
        if outdated := self.run.built_on(self.phase):
            aside = self.run.set_aside(outdated)
            self.warn(f"The later phases must train again. What they had is in {aside}.")


@contextlib.contextmanager
def recording(
    run: Run, phase: str, averaged: System, subsets: tuple[Subset, Subset], warn: Callable[[str], object]
) -> Iterator[Recorder]:
    has_model = makes_model(run.settings, phase)
    publisher = Publisher(run, phase, averaged, *subsets, warn) if has_model else None
    with contextlib.closing(MetricsLogger(run, phase)) as logger, Saver(run, warn) as saver:
        yield Recorder(run, phase, averaged, logger, saver, publisher, warn)
