"""A Ray Train backend for workers that share a machine."""

from dataclasses import dataclass
from typing import Any

import torch.distributed as dist
from ray.train import get_context
from ray.train.torch import TorchConfig


@dataclass
class LocalTorchConfig(TorchConfig):
    """The workers meet through a file. Torch's usual TCP store listens on every interface."""

    meeting_file: str = ""

    @property
    def backend_cls(self) -> type:
        return _LocalBackend


class _LocalBackend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: LocalTorchConfig) -> None:
        worker_group.execute(_meet, backend_config.backend, backend_config.meeting_file)


def _meet(backend: str, file: str) -> None:
    context = get_context()
    rank, workers = context.get_world_rank(), context.get_world_size()
    dist.init_process_group(backend, store=dist.FileStore(file, workers), rank=rank, world_size=workers)
