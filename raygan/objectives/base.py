"""What the step loop needs to know of a phase."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from raygan.data.batches import Batch
from raygan.networks.backbones import Pretrained
from raygan.networks.editors import EDITORS
from raygan.networks.system import System, has_editor, has_prior
from raygan.networks.text_encoder import Text
from raygan.parts import Declaration, Registry
from raygan.settings import Schedule, Settings

Terms = dict[str, Tensor]  # Weighted scalars, by name. Their sum is the loss.


def summed(groups: Iterable[Terms]) -> Terms:
    totals: Terms = {}
    for terms in groups:
        for name, value in terms.items():
            totals[name] = totals[name] + value if name in totals else value
    return totals


def stratified_uniforms(rows: Tensor) -> Tensor:
    """Evenly spaced from 0 to 1, so that a threshold picks the same fraction of every shuffled batch."""
    return (rows + torch.rand((), device=rows.device)) / len(rows)


class Objective[Inputs, Outputs](ABC):
    """A phase's networks and losses. It knows nothing of devices, workers or optimisers.

    Only `prepare` may draw random numbers or call the text encoder. `forward` and both kinds of losses
    get compiled.
    """

    Config: ClassVar[type[Schedule]] = Schedule  # Its settings go in the phase's section.
    trains: ClassVar[tuple[str, ...]]  # The system's networks that learn; the rest are frozen.
    discriminators: nn.ModuleDict | None = None
    clipping: tuple[list[nn.Parameter], float] | None = (
        None  # Some weights, and their gradients' largest norm.
    )
    image_size: int
    second_captions = False  # Whether a batch must bring two captions of each photo.

    def __init__(self, system: System, settings: Settings, phase: str) -> None:
        self.system, self.settings = system, settings
        self.config: Any = self.Config.of(settings.section(phase))
        self.trainable = nn.ModuleDict({name: system.get_submodule(name) for name in self.trains})
        self.backbones = nn.ModuleDict()  # Frozen networks that only training needs.
        system.train_only(self.trains)

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        """If not, the phase has nothing to train, and is skipped."""
        return True

    @classmethod
    def declare(cls, settings: Settings, phase: str) -> Iterator[Declaration]:
        """The settings that it reads in this phase. See `Part.declare`."""
        yield phase, cls.Config

    @classmethod
    def reads_layouts(cls, settings: Settings) -> bool:
        """Whether a batch must bring its photos' layouts."""
        return has_prior(settings.model)

    def backbone(self, kind: type[Pretrained]) -> Callable[..., Any]:
        """A frozen pretrained network, which all of the phase's parts share. Ask for it in a constructor."""
        if kind.setting not in self.backbones:
            self.backbones[kind.setting] = kind().eval()
        return self.backbones[kind.setting].forward

    def encode_captions(self, batch: Batch) -> list[Text]:
        views = [batch.tokens, batch.second_tokens] if self.second_captions else [batch.tokens]
        return [self.system.text_encoder(tokens) for tokens in views]

    @abstractmethod
    def prepare(self, batch: Batch) -> Inputs: ...

    @abstractmethod
    def forward(self, inputs: Inputs) -> Outputs:
        """Computed once, and used in both the discriminators' and the other losses."""

    @abstractmethod
    def losses(self, inputs: Inputs, outputs: Outputs) -> Terms: ...

    def discriminator_losses(self, inputs: Inputs, outputs: Outputs) -> Terms:
        return {}

    def has_penalties(self, step: int) -> bool:
        return False

    def penalties(self, inputs: Inputs, outputs: Outputs, step: int) -> Terms:
        """Further losses of the discriminators. Torch cannot compile their second derivatives."""
        return {}


OBJECTIVES: Registry[type[Objective[Any, Any]]] = Registry("objective", Objective)


def objective_class(settings: Settings, phase: str) -> type[Objective[Any, Any]]:
    default = phase
    if phase == "correction" and has_editor(settings.model):
        default = EDITORS[settings.model.corrector].objective
    if phase == "synthesis" and has_prior(settings.model):
        default = "painting"
    return OBJECTIVES[str(settings.section(phase).get("objective") or default)]


def build_objective(system: System, settings: Settings, phase: str) -> Objective[Any, Any]:
    """The same on every worker."""
    torch.manual_seed(settings.seed + settings.phases.index(phase))
    return objective_class(settings, phase)(system, settings, phase)
