"""One training step: the discriminators are updated, then the generator, on the same fakes."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from raygan.data.batches import Batch
from raygan.networks.discriminators import advance_spectral_norms
from raygan.networks.system import System
from raygan.objectives import Terms
from raygan.objectives.base import build_objective, summed
from raygan.settings import Settings
from raygan.torch_internals import backward_without_autocast, tree_map_only
from raygan.training.cuda_graphs import GraphedStep
from raygan.training.engine import Engine
from raygan.training.runtime import Runtime


class Step:
    """Takes a step on this worker's share of the micro-batches. It never reads from the device."""

    def __init__(self, system: System, settings: Settings, phase: str, runtime: Runtime) -> None:
        if settings.schedule(phase).muon_learning_rate:
            runtime = dataclasses.replace(runtime, zero_stage=0)
        total, workers = settings.micro_batches_per_step, dist.get_world_size()
        # Which of a step's micro-batches are this worker's. Some workers may have one more than others.
        self.own = range(dist.get_rank(), total, workers)
        # ZeRO 2 exchanges gradients in every backward pass, so a worker with fewer adds one of weight 0.
        accumulation = math.ceil(total / workers) if runtime.zero_stage == 2 else len(self.own)
        # DeepSpeed averages over the passes and then over the workers. These make all micro-batches equal.
        self._weights = [
            accumulation * workers / total * (index < len(self.own)) for index in range(accumulation)
        ]
        self.objective = objective = build_objective(system, settings, phase)
        self._runtime = runtime
        schedule, scale = settings.schedule(phase), math.sqrt(settings.micro_batches_per_step)
        for frozen in (system, objective.backbones):
            frozen.to(runtime.device).to(memory_format=runtime.memory_format)

        def engine(networks: nn.Module, rate: float, muon_rate: float = 0) -> Engine:
            return Engine(
                networks.to(runtime.device), schedule, rate * scale, accumulation, runtime, muon_rate * scale
            )

        # By their prefix in a checkpoint.
        self.engines = {
            "learner": engine(objective.trainable, schedule.learning_rate, schedule.muon_learning_rate)
        }
        if objective.discriminators is not None:
            self.engines["discriminators"] = engine(
                objective.discriminators, objective.config.discriminator_learning_rate
            )

        compiled = functools.partial(torch.compile, dynamic=False, disable=not runtime.compile)
        self._forward = compiled(objective.forward)
        self._discriminator_losses = compiled(objective.discriminator_losses)
        self._losses = compiled(objective.losses)
        # A graph has one seed, and so one micro-batch. No exchange between workers has been tried in one.
        self.is_graphed = runtime.cuda_graphs and total == workers == 1 and not runtime.zero_stage
        self._graphs: dict[bool, GraphedStep] = {}  # By whether the step has penalties.

    def __call__(self, batches: Sequence[Batch], number: int = 1) -> Terms:
        """Returns each loss term. Its mean over the workers is its mean over the step's micro-batches."""
        if not self.is_graphed:
            return self._take(batches, number)
        if (kind := self.objective.has_penalties(number)) not in self._graphs:
            self._graphs[kind] = GraphedStep(lambda batch: self._take([batch], number), self.engines.values())
        self._runtime.seed(batches[0].seed)
        return self._graphs[kind](batches[0])

    def _take(self, batches: Sequence[Batch], number: int) -> Terms:
        batches = [*batches, *batches[: len(self._weights) - len(batches)]]
        # Only the first micro-batch keeps its graph for both updates. The others are run again for
        # the second, so that memory does not grow with accumulation.
        first, seen = self._run(batches[0]), list[Terms]()
        if engine := self.engines.get("discriminators"):
            advance_spectral_norms(engine.networks)
            engine.set_trainable(True)
            for index, (weight, batch) in enumerate(zip(self._weights, batches, strict=True)):
                with torch.no_grad(), self._statistics(index):
                    # Detached, or a compiled loss would run the generator's backward pass with zeros.
                    values = self._run(batch) if index else tree_map_only(Tensor, Tensor.detach, first)
                with self._forward_pass():
                    terms = [
                        self._discriminator_losses(*values),
                        self.objective.penalties(values[0], values[1], number),
                    ]
                seen.append(_weighted(summed(terms), weight))
                engine.backward_and_step(_total(seen[-1]))
            engine.set_trainable(False)
        for index, (weight, batch) in enumerate(zip(self._weights, batches, strict=True)):
            with self._statistics(index):
                values = self._run(batch) if index else first
                with self._forward_pass():
                    seen.append(_weighted(self._losses(*values), weight))
            self.engines["learner"].backward_and_step(_total(seen[-1]), self.objective.clipping)

        with torch.no_grad():
            return {name: total / len(batches) for name, total in summed(seen).items()}

    @contextlib.contextmanager
    def _forward_pass(self) -> Iterator[None]:
        with self._runtime.autocast(), backward_without_autocast():
            yield

    def _run(self, batch: Batch) -> tuple[Any, Any]:
        self._runtime.seed(batch.seed)
        with self._forward_pass():
            inputs = self.objective.prepare(batch)
            return inputs, self._forward(inputs)

    def _statistics(self, index: int) -> contextlib.AbstractContextManager[None]:
        return _unrecorded_statistics(self.objective.trainable) if index else contextlib.nullcontext()


def _weighted(terms: Terms, weight: float) -> Terms:
    return terms if weight == 1 else {name: weight * term for name, term in terms.items()}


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
