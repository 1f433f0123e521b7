"""Replaying a whole step as one CUDA graph. Launching its kernels one by one takes longer than they run."""

import contextlib
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from raygan.data.batches import Batch
from raygan.objectives import Terms
from raygan.training.engine import Engine

EAGER_STEPS = 2  # They compile, choose cuDNN's kernels and create Adam's state, which a capture cannot do.


class GraphedStep:
    """For a step that launches the same kernels every time. Random numbers follow the seed as ever."""

    def __init__(self, step: Callable[[Batch], Terms], engines: Iterable[Engine]) -> None:
        self._step, self._engines, self._calls = step, list(engines), 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def __call__(self, batch: Batch) -> Terms:
        self._calls += 1
        if self._calls <= EAGER_STEPS:
            return self._eagerly(batch)
        if self._calls == EAGER_STEPS + 1:
            self._capture(batch)
        for own, given in zip(self._batch, batch, strict=True):
            if isinstance(own, Tensor) and isinstance(given, Tensor):
                own.copy_(given)
        self._graph.replay()
        return dict(zip(self._names, self._values.clone(), strict=True))

    def _eagerly(self, batch: Batch) -> Terms:
        """On the capture's stream, since cuBLAS and autograd keep state for each."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            terms = self._step(batch)
        torch.cuda.current_stream().wait_stream(self._stream)
        return terms

    def _capture(self, batch: Batch) -> None:
        self._batch = Batch._make(each.clone() if isinstance(each, Tensor) else each for each in batch)
        with contextlib.ExitStack() as stack:
            for engine in self._engines:
                stack.enter_context(engine.capturable())
            # The loader's thread goes on pinning memory, which the default mode would count as an error.
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                terms = self._step(self._batch)
                self._names, self._values = list(terms), torch.stack(list(terms.values()))
