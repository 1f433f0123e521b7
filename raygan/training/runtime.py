"""The fast path for each kind of device."""

from dataclasses import dataclass
from typing import Self

import torch

from raygan.devices import compile_problem, has_native_bfloat16
from raygan.settings import RuntimeSettings


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    bfloat16: bool
    bfloat16_exchange: bool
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
        precision = asked.precision or ("bfloat16" if has_native_bfloat16(device) else "float32")
        return cls(
            device,
            bfloat16=precision == "bfloat16",
            bfloat16_exchange=(asked.exchange or precision) == "bfloat16",
            channels_last=True if asked.channels_last is None else asked.channels_last,
            compile=cuda and not compile_problem(device) if asked.compile is None else asked.compile,
            cuda_graphs=cuda and asked.cuda_graphs,
            # On a CPU, loader processes would only take cores from the step.
            loader_processes=4 * cuda if asked.loader_processes is None else asked.loader_processes,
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
