"""What the step loop needs to know of a phase."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from raygan.data.batches import Batch
from raygan.networks.system import System
from raygan.settings import Settings

Terms = dict[str, Tensor]  # Weighted scalars, by name. Their sum is the loss.
Inputs = TypeVar("Inputs")
Outputs = TypeVar("Outputs")


class Clipping(NamedTuple):
    """The norm of these weights' gradients, once they are averaged, is held to at most `norm`."""

    weights: list[nn.Parameter]
    norm: float


def summed(groups: Iterable[Terms]) -> Terms:
    totals: Terms = {}
    for terms in groups:
        for name, value in terms.items():
            totals[name] = totals[name] + value if name in totals else value
    return totals


def even_lots(rows: Tensor) -> Tensor:
    """From 0 to 1. A batch is in random order, so even spacing gives each role its share in every one."""
    return (rows + torch.rand((), device=rows.device)) / len(rows)


class Objective(ABC, Generic[Inputs, Outputs]):
    """A phase's networks and losses. It knows nothing of devices, workers or optimisers.

    Only `prepare` may draw random numbers or call an LSTM. The other methods get compiled.
    """

    trains: ClassVar[tuple[str, ...]]  # The system's parts that learn; the rest are frozen.
    discriminators: nn.ModuleDict | None = None  # By what each judges: a size of image, or features.
    clipping: Clipping | None = None
    image_size: int
    second_captions: bool  # Whether a batch must bring two captions of each photo.

    def __init__(self, system: System, settings: Settings) -> None:
        self.system = system
        self.settings = settings
        self.learner = nn.ModuleDict({name: system.get_submodule(name) for name in self.trains})
        system.eval().requires_grad_(False)
        self.learner.train().requires_grad_(True)

    def captions(self, batch: Batch) -> list[Tensor]:
        return [batch.tokens, batch.second_tokens] if self.second_captions else [batch.tokens]

    @abstractmethod
    def prepare(self, batch: Batch) -> Inputs: ...

    @abstractmethod
    def forward(self, inputs: Inputs) -> Outputs:
        """The learner's one pass, which serves both sides' losses."""

    @abstractmethod
    def learner_terms(self, inputs: Inputs, outputs: Outputs) -> Terms: ...

    def discriminator_terms(self, inputs: Inputs, outputs: Outputs) -> Terms:
        return {}
