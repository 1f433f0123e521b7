"""The two kinds of further loss: terms of the generator's loss, and regularisers of the discriminators."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from pydantic import NonNegativeFloat, create_model
from torch import Tensor, nn

from raygan.networks.inputs import Photo
from raygan.networks.text_encoder import Text
from raygan.objectives.base import Terms
from raygan.objectives.gan_values import DiscriminatorInputs, GanInputs, Generated
from raygan.parts import Declaration, Registry
from raygan.settings import PartConfig, Settings

if TYPE_CHECKING:
    from raygan.objectives.gan import GanObjective


class Term(nn.Module):
    """A loss that is multiplied by the setting `loss.NAME`. Its parameters are trained and checkpointed."""

    Config: ClassVar[type[PartConfig]] = PartConfig  # Its settings go beside that weight.

    def __init__(self, objective: "GanObjective", name: str) -> None:
        super().__init__()
        self.objective, self.name = objective, name.removeprefix("own.")
        self.loss_weight = objective.settings.loss.weight(name)
        self.config: Any = self.Config.of(objective.settings.section(_section(name)))
        self.setup()

    @classmethod
    def applies(cls, objective: "type[GanObjective]", settings: Settings) -> bool:
        return True

    def setup(self) -> None:
        """Build layers here."""

    def weighted(self, *inputs: Any) -> Terms:
        """`forward` gives a scalar, or several by the names to log them under."""
        found = self(*inputs)
        named = found if isinstance(found, dict) else {self.name: found}
        return {name: self.loss_weight * value for name, value in named.items()}


class LossInputs(NamedTuple):
    fakes: Tensor  # The finished pictures, [batch, 3, size, size], from -1 to 1.
    reals: Tensor
    text: Text  # The captions that the fakes were drawn from.
    regions: Any  # With `reads_features`: what the frozen image encoder finds in the fakes,
    vector: Any  # and their vectors.
    all_vectors: Any  # Those of every view.
    generated: Generated
    photo: Photo
    batch: GanInputs
    for_discriminators: list[DiscriminatorInputs]  # With `loss.pyramid`, the last are ResNet's features.


class LossTerm(Term):
    """Called with `LossInputs` for each view, and summed."""

    reads_features: ClassVar[bool] = False
    needs_second_caption: ClassVar[bool] = False
    first_view_only: ClassVar[bool] = False

    def prepare(self, batch: GanInputs) -> GanInputs:
        """May change the micro-batch before anything is drawn."""
        return batch


@dataclass
class DiscriminatorPass:
    """One discriminator on real or on fake images. Its logits can be differentiated by both inputs."""

    images: Tensor
    sentence: Tensor
    discriminate: Callable[[Tensor, Tensor], Tensor]  # From images and sentence vectors to [batch] logits.

    @functools.cached_property
    def logits(self) -> Tensor:
        return self.discriminate(self.images, self.sentence)


class Regulariser(Term):
    """Called with the real and the fake `DiscriminatorPass` of each stage's discriminator, and summed."""


# A loss may also be a function of the finished pictures, the `GanInputs` and the `System`.
LOSSES: Registry[Any] = Registry("loss", LossTerm, own_prefix="own.")
REGULARISERS: Registry[Any] = Registry("regulariser", Regulariser, own_prefix="own.")


def chosen_terms(
    registry: Registry[Any], objective: "type[GanObjective]", settings: Settings
) -> dict[str, Any]:
    """By name, the classes of those that have a weight and apply to this phase."""
    weighted = {name: _as_class(registry[name]) for name in registry.names() if settings.loss.weight(name)}
    return {name: term for name, term in weighted.items() if term.applies(objective, settings)}


def declare_terms(terms: dict[str, type[Term]]) -> Iterator[Declaration]:
    for name, term in terms.items():
        yield from [
            (_section(name), _weight_config(name.removeprefix("own."))),
            (_section(name), term.Config),
        ]


def _section(name: str) -> str:
    return f"loss.{name}".rpartition(".")[0]


@functools.cache
def _weight_config(name: str) -> type[PartConfig]:
    field: dict[str, Any] = {name: (NonNegativeFloat, 0)}
    return create_model("Weight", __base__=PartConfig, **field)


def _as_class(part: Any) -> type[Term]:
    if isinstance(part, type):
        return part

    class FunctionTerm(LossTerm):
        def forward(self, inputs: LossInputs) -> Tensor:
            return part(inputs.fakes, inputs.batch, self.objective.system)

    return FunctionTerm
