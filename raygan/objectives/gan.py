"""The objective that all GAN phases share."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Self

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from raygan.data.batches import Batch
from raygan.data.pixels import to_images
from raygan.errors import RayganError
from raygan.losses.adversarial import other_class
from raygan.networks.discriminators import DISCRIMINATORS
from raygan.networks.inputs import GeneratorInputs, Photo, PhotoPart
from raygan.networks.system import System
from raygan.networks.text_encoder import joined
from raygan.objectives.adversarial import Adversary
from raygan.objectives.base import Objective, Terms, stratified_uniforms, summed
from raygan.objectives.gan_values import GanInputs, GanOutputs, Generated
from raygan.objectives.terms import (
    LOSSES,
    REGULARISERS,
    LossInputs,
    LossTerm,
    Regulariser,
    chosen_terms,
    declare_terms,
)
from raygan.parts import Declaration
from raygan.settings import BelowOne, Fraction, ModelSettings, PartConfig, Schedule, Settings


class PhotoUse(PartConfig):
    photo_dropout: BelowOne = 0
    swapped_captions: Fraction = 0

    @model_validator(mode="after")
    def _fractions_fit(self) -> Self:
        if self.photo_dropout + self.swapped_captions > 1:
            raise ValueError("photo_dropout and swapped_captions share one batch, so their sum is at most 1")
        return self


class SwappedWeight(PartConfig):
    swapped_pull: NonNegativeFloat = 0


class PenaltyInterval(PartConfig):
    penalty_every: PositiveInt = 1


class GanObjective(Objective[GanInputs, GanOutputs]):
    class Config(Schedule):
        discriminator_learning_rate: PositiveFloat

    def __init__(self, system: System, settings: Settings, phase: str) -> None:
        super().__init__(system, settings, phase)
        self.sizes, self._reads = self.image_sizes(settings.model), tuple(self.reads(settings.model))
        self.image_size, self.photo_use = self.sizes[-1], PhotoUse.of(settings.section(phase))
        self._swapped_weight = SwappedWeight.of(settings.loss).swapped_pull
        self._penalty_every = PenaltyInterval.of(settings.loss).penalty_every
        self.adversary = Adversary(self, self.sizes, self.has_crop(settings.model))
        self.discriminators = self.adversary.networks
        self.terms: list[LossTerm] = []
        self.regularisers: list[Regulariser] = []
        # A term's own parameters share the generator's optimiser, and a regulariser's the discriminators'.
        for registry, built, owner in (
            (LOSSES, self.terms, self.trainable),
            (REGULARISERS, self.regularisers, self.discriminators),
        ):
            for name, term in chosen_terms(registry, type(self), settings).items():
                built.append(term(self, name))
                owner[f"loss_{name.replace('.', '_')}"] = built[-1]
        self.second_captions = any(term.needs_second_caption for term in self.terms)
        self._reads_features = any(term.reads_features for term in self.terms)

    @classmethod
    @abstractmethod
    def image_sizes(cls, model: ModelSettings) -> list[int]:
        """The sizes of the images that it trains on. Each size gets a discriminator."""

    @classmethod
    @abstractmethod
    def reads(cls, model: ModelSettings) -> set[PhotoPart]: ...

    @classmethod
    @abstractmethod
    def samples_condition(cls, model: ModelSettings) -> bool:
        """Whether the network that it trains has conditioning augmentation."""

    @classmethod
    def has_crop(cls, model: ModelSettings) -> bool:
        """Whether the first of its images is a crop of the full-size picture."""
        return False

    def real_images(self, images: Tensor) -> tuple[list[Tensor], Tensor | None]:
        """The photos at each of `image_sizes`, and where the crops start if it takes any."""
        smaller = [F.interpolate(images, size, mode="bilinear", antialias=True) for size in self.sizes[:-1]]
        return [*smaller, images], None

    @abstractmethod
    def generate(self, inputs: GeneratorInputs) -> Generated: ...

    @classmethod
    def declare(cls, settings: Settings, phase: str) -> Iterator[Declaration]:
        yield from super().declare(settings, phase)
        yield from Adversary.declare(settings)
        yield from declare_terms(chosen_terms(LOSSES, cls, settings))
        has_logits = DISCRIMINATORS[settings.discriminator.kind].gan_loss is None
        if has_logits and (regularisers := chosen_terms(REGULARISERS, cls, settings)):
            yield from declare_terms(regularisers)
            yield "loss", PenaltyInterval
        if reads := cls.reads(settings.model):
            yield phase, PhotoUse
            own = PhotoUse.of(settings.section(phase))
            if own.photo_dropout and "pixels" in reads:
                raise RayganError(f"This generator always needs its photo. Set {phase}.photo_dropout=0.")
            if own.swapped_captions:
                yield "loss", SwappedWeight

    def prepare(self, batch: Batch) -> GanInputs:
        images, texts, device = to_images(batch.pixels), self.encode_captions(batch), batch.tokens.device
        other, has_other = other_class(batch.classes)
        rows = torch.arange(len(images), device=device)

        uniforms, dropout = stratified_uniforms(rows), self.photo_use.photo_dropout
        has_photo = uniforms >= dropout
        swapped = has_photo & (uniforms <= dropout + self.photo_use.swapped_captions) & has_other
        caption_rows = torch.where(swapped, other, rows)

        reals, corners = self.real_images(images)
        inputs = GanInputs(
            views=[text.select(caption_rows) for text in texts],
            text_classes=batch.classes[caption_rows],
            noise=self.system.generator.noise(len(images), device),
            boxes=batch.boxes,
            has_photo=has_photo,
            sample_weights=torch.where(swapped, self._swapped_weight, 1.0) * has_photo,
            reals=reals,
            own_text=texts[0],
            wrong_text=texts[0].select(other),
            has_wrong=has_other,
            interpolation=torch.rand(len(images), 1, device=device),
            shifts=self.adversary.shift * (2 * torch.rand(len(images), 2, device=device) - 1),
            layouts=batch.layouts,
            corners=corners,
        )
        for term in self.terms:
            inputs = term.prepare(inputs)
        return inputs

    def forward(self, inputs: GanInputs) -> GanOutputs:
        photo = self.system.see(inputs.reals[-1], inputs.has_photo, self._reads) if self._reads else Photo()
        views = [self.generate(inputs.for_generator(text, photo)) for text in inputs.views]
        fakes = [_joined(stage) for stage in zip(*(view.images for view in views), strict=True)]
        return GanOutputs(views, photo, *self.adversary.inputs(inputs, fakes))

    def discriminator_losses(self, inputs: GanInputs, outputs: GanOutputs) -> Terms:
        return self.adversary.discriminator_losses(inputs, outputs.for_discriminators)

    def has_penalties(self, step: int) -> bool:
        """Lazy regularisation: they run on every nth step, with n times their weight."""
        return bool(self.regularisers) and not (step - 1) % self._penalty_every

    def penalties(self, inputs: GanInputs, outputs: GanOutputs, step: int) -> Terms:
        if not self.has_penalties(step):
            return {}
        passes = self.adversary.passes(inputs, outputs.for_discriminators)
        terms = summed(term.weighted(*pair) for pair in passes for term in self.regularisers)
        return {name: self._penalty_every * value for name, value in terms.items()}

    def losses(self, inputs: GanInputs, outputs: GanOutputs) -> Terms:
        groups = [self.adversary.generator_losses(inputs, outputs.for_discriminators, joined(inputs.views))]
        count, encoded = len(inputs.boxes), outputs.encoded
        if self._reads_features and encoded is None:
            encoded = self.system.image_encoder(_joined([view.images[-1] for view in outputs.views]))
        for number, (text, view) in enumerate(zip(inputs.views, outputs.views, strict=True)):
            own = slice(number * count, (number + 1) * count)
            regions, vector = (None, None) if encoded is None else (encoded[0][own], encoded[1][own])
            fakes, vectors = view.images[-1], None if encoded is None else encoded[1]
            given = LossInputs(
                fakes,
                inputs.reals[-1],
                text,
                regions,
                vector,
                vectors,
                view,
                outputs.photo,
                inputs,
                outputs.for_discriminators,
            )
            groups += [term.weighted(given) for term in self.terms if not (number and term.first_view_only)]
        return summed(groups)


def _joined(views: Sequence[Tensor]) -> Tensor:
    return views[0] if len(views) == 1 else torch.cat(list(views))
