"""One training step: the discriminators learn, then the learner, on the same fakes."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from raygan.data.batches import Batch
from raygan.networks.discriminators import advance_spectral_norms
from raygan.networks.system import System
from raygan.objectives import OBJECTIVES, Objective, Terms
from raygan.objectives.base import summed
from raygan.settings import PHASES, AdversarialSchedule, Settings
from raygan.training.runtime import Runtime
from raygan.training.side import Side


class Step:
    """Takes a step on this worker's `accumulation` micro-batches. It never reads from the device."""

    def __init__(
        self, system: System, settings: Settings, phase: str, runtime: Runtime, accumulation: int
    ) -> None:
        torch.manual_seed(settings.seed + PHASES.index(phase))
        self.objective: Objective[Any, Any] = OBJECTIVES[phase](system, settings)
        self._runtime = runtime
        schedule, scale = settings.schedule(phase), math.sqrt(settings.micro_batches_per_step)
        system.to(runtime.device).to(memory_format=runtime.memory_format)

        def side(networks: nn.Module, rate: float) -> Side:
            return Side(networks.to(runtime.device), schedule, rate * scale, accumulation, runtime)

        self.learner = side(self.objective.learner, schedule.learning_rate)
        self.sides = {"learner": self.learner}
        self.discriminators = None
        if self.objective.discriminators is not None:
            assert isinstance(schedule, AdversarialSchedule)
            self.discriminators = side(self.objective.discriminators, schedule.discriminator_learning_rate)
            self.sides["discriminators"] = self.discriminators

        compiled = functools.partial(torch.compile, dynamic=False, disable=not runtime.compile)
        self._forward = compiled(self.objective.forward)
        self._discriminator_terms = compiled(self.objective.discriminator_terms)
        self._learner_terms = compiled(self.objective.learner_terms)

    def __call__(self, batches: Sequence[Batch]) -> Terms:
        """Returns each loss term, averaged over the micro-batches."""
        # Only the first micro-batch keeps its graph for both sides. The others are drawn again for
        # the learner, so that memory does not grow with accumulation.
        first = self._draw(batches[0])
        seen: list[Terms] = []
        if self.discriminators is not None:
            advance_spectral_norms(self.discriminators.networks)
            self.discriminators.set_trainable(True)
            # Detached here, or a compiled loss would run the learner's backward pass with zeros.
            detached = tree_map_only(Tensor, Tensor.detach, first)
            for drawn in self._each_drawn(detached, batches[1:], with_graph=False):
                with self._runtime.autocast():
                    seen.append(self._discriminator_terms(*drawn))
                self.discriminators.learn(_total(seen[-1]))
            self.discriminators.set_trainable(False)
        for drawn in self._each_drawn(first, batches[1:], with_graph=True):
            with self._runtime.autocast():
                seen.append(self._learner_terms(*drawn))
            self.learner.learn(_total(seen[-1]), self.objective.clipping)

        with torch.no_grad():
            return {name: total / len(batches) for name, total in summed(seen).items()}

    def _draw(self, batch: Batch) -> tuple[Any, Any]:
        self._runtime.seed(batch.seed)
        with self._runtime.autocast():
            inputs = self.objective.prepare(batch)
            return inputs, self._forward(inputs)

    def _each_drawn(
        self, first: tuple[Any, Any], others: Sequence[Batch], *, with_graph: bool
    ) -> Iterator[tuple[Any, Any]]:
        yield first
        for batch in others:
            with torch.set_grad_enabled(with_graph), _unrecorded_statistics(self.objective.learner):
                drawn = self._draw(batch)
            yield drawn


def _total(terms: Terms) -> Tensor:
    return torch.stack(list(terms.values())).sum()


@contextlib.contextmanager
def _unrecorded_statistics(networks: nn.Module) -> Iterator[None]:
    """Saved batch-norm statistics follow each step's first micro-batch alone, whatever the workers."""
    norms = [module for module in networks.modules() if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)]
    for norm in norms:
        norm.track_running_stats = False
    try:
        yield
    finally:
        for norm in norms:
            norm.track_running_stats = True
