"""Loading a worker's share of the micro-batches, in its own process or in others."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from raygan.data.batches import Batch, MicroBatches


@dataclass(eq=False)
class Share(IterableDataset[Batch]):
    """Of each step's `per_step` micro-batches, the `own` ones. Steps count from 0."""

    series: MicroBatches
    steps: range
    per_step: int
    own: range

    def __iter__(self) -> Iterator[Batch]:
        """Loader processes take turns. Each knows its next micro-batches, and so can read ahead."""
        indices = (step * self.per_step + index for step in self.steps for index in self.own)
        process = get_worker_info()
        first, stride = (process.id, process.num_workers) if process else (0, 1)
        return self.series.in_order(itertools.islice(indices, first, None, stride))

    def loader(self, processes: int, *, pin_memory: bool = False) -> DataLoader[Batch]:
        # A storage client's threads and connections do not survive a fork, the default before Python 3.14.
        context = "forkserver" if processes and self.series.is_remote else None
        return DataLoader(
            self, None, num_workers=processes, pin_memory=pin_memory, multiprocessing_context=context
        )
