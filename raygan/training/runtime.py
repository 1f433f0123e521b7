"""The fast path for each kind of device."""

import os
from dataclasses import dataclass
from typing import Self

import torch

from raygan.devices import compile_problem, has_native_bfloat16
from raygan.parts import own_files
from raygan.settings import RuntimeSettings

MOST_LOADERS = 12


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    bfloat16: bool
    channels_last: bool
    compile: bool
    cuda_graphs: bool
    loader_processes: int
    zero_stage: int

    @classmethod
    def choose(cls, device: torch.device, asked: RuntimeSettings) -> Self:
        cuda = device.type == "cuda"
        if cuda:
            torch.backends.cudnn.benchmark = True  # The step's shapes are fixed.
        return cls(
            device,
            bfloat16=has_native_bfloat16(device)
            if asked.precision is None
            else asked.precision == "bfloat16",
            channels_last=True if asked.channels_last is None else asked.channels_last,
            compile=cuda and not compile_problem(device) if asked.compile is None else asked.compile,
            # A graph would ignore any change that a user's part makes in Python from step to step.
            cuda_graphs=cuda and (not own_files() if asked.cuda_graphs is None else asked.cuda_graphs),
            loader_processes=_loaders(device) if asked.loader_processes is None else asked.loader_processes,
            zero_stage=asked.zero_stage,
        )

    @property
    def memory_format(self) -> torch.memory_format:
        return torch.channels_last if self.channels_last else torch.contiguous_format

    def autocast(self) -> torch.autocast:
        """Weights stay in float32. DeepSpeed's own bfloat16 mode would round them, and the updates."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    def seed(self, seed: int) -> None:
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)


def _loaders(device: torch.device) -> int:
    """A GPU's share of the cores, less one for the step. On a CPU, loaders would only slow the step."""
    if device.type != "cuda":
        return 0
    return min(max(len(os.sched_getaffinity(0)) // torch.cuda.device_count() - 1, 1), MOST_LOADERS)
