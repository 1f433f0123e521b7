"""A phase's discriminators: what they are given, and the losses that their logits lead to."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from raygan.losses.adversarial import GAN_LOSSES, GanLoss, NonSaturating, discriminator_loss, generator_loss
from raygan.networks.backbones import ResNetPyramid
from raygan.networks.discriminators import DISCRIMINATORS, Discriminator, Logits, Pairs
from raygan.networks.discriminators.projected import ProjectedDiscriminator, standardised
from raygan.networks.text_encoder import Text, joined
from raygan.objectives.augmentation import Translation, translated
from raygan.objectives.base import Objective, Terms
from raygan.objectives.gan_values import DiscriminatorInputs, GanInputs
from raygan.objectives.terms import DiscriminatorPass
from raygan.parts import Declaration
from raygan.settings import PartConfig, Settings
from raygan.torch_internals import tree_map


class GanLossChoice(PartConfig):
    gan: str = "non-saturating"


class ProjectedWeight(PartConfig):
    pyramid: NonNegativeFloat = 0


class WordLevelWeight(PartConfig):
    word_level: NonNegativeFloat = 0


class _Member(NamedTuple):
    name: str
    network: Discriminator
    loss: GanLoss
    weight: float  # In the generator's loss.


class Adversary:
    """One discriminator for each size of image, and with `loss.pyramid` a projected one after them."""

    def __init__(self, objective: Objective[Any, Any], sizes: list[int], has_crop: bool = False) -> None:
        """With `has_crop`, the first size is that of a crop, whose texture gets a projected one too."""
        settings, batch_size = objective.settings, objective.config.batch_size
        kind = DISCRIMINATORS[settings.discriminator.kind]
        loss = (kind.gan_loss or GAN_LOSSES[GanLossChoice.of(settings.loss).gan])()
        self._members = [_Member(str(size), kind(settings, size, batch_size), loss, 1) for size in sizes]
        self._image_encoder = objective.system.image_encoder if kind.reads_regions else None
        self._stages, self._pyramids = len(sizes), dict[int, int]()  # By image, the ResNet's stages.
        if weight := settings.loss.weight("pyramid"):
            for name, image, stages in [("crop_pyramid", 0, 1)] * has_crop + [("pyramid", -1, 0)]:
                projected = ProjectedDiscriminator(settings, sizes[image], batch_size, stages)
                self._members.append(_Member(name, projected, projected.gan_loss(), weight))
                self._pyramids[image] = len(projected.heads)
            self._resnet = objective.backbone(ResNetPyramid)
        self.networks = nn.ModuleDict({member.name: member.network for member in self._members})
        self.shift = Translation.of(settings.discriminator).shift
        self._word_level, self._word_loss = settings.loss.weight("word_level"), NonSaturating()

    @staticmethod
    def declare(settings: Settings) -> Iterator[Declaration]:
        kind = DISCRIMINATORS[settings.discriminator.kind]
        yield from kind.declare(settings)
        if kind.gan_loss is None:
            yield "loss", GanLossChoice
            GAN_LOSSES[GanLossChoice.of(settings.loss).gan]
        if not (kind.needs_box or kind.reads_regions):
            yield "discriminator", Translation
        if kind.scores_words and settings.loss.weight("word_level"):
            yield "loss", WordLevelWeight
        if settings.loss.weight("pyramid"):
            yield "loss", ProjectedWeight
            yield from ProjectedDiscriminator.declare(settings)

    def inputs(
        self, batch: GanInputs, fakes: list[Tensor]
    ) -> tuple[list[DiscriminatorInputs], tuple[Tensor, Tensor] | None]:
        """Frozen features are computed once, for both the D and the G loss. Also gives the encoded fakes."""
        pairs, encoded = list(zip(batch.reals, fakes, strict=True)), None
        if self.shift:
            shifts = batch.shifts.repeat(len(fakes[0]) // len(batch.shifts), 1)
            pairs = [(translated(real, batch.shifts), translated(fake, shifts)) for real, fake in pairs]
        projected = [
            standardised(*(self._resnet(images, stages) for images in pairs[image]))
            for image, stages in self._pyramids.items()
        ]
        if self._image_encoder is not None:
            for stage, (real, fake) in enumerate(pairs):
                encoded = self._image_encoder(fake)
                pairs[stage] = self._image_encoder.regions(real), encoded[0]
        return [*pairs, *projected], encoded

    def discriminator_losses(self, batch: GanInputs, given: list[DiscriminatorInputs]) -> Terms:
        count, views = len(batch.boxes), len(batch.views)
        kinds = [count, views * count, count]  # Real, fake, and real again with a wrong caption.
        rows = torch.arange(sum(kinds), device=batch.boxes.device) % (count + views * count)
        pairs = Pairs(
            rows, joined([batch.own_text, *batch.views, batch.wrong_text]), batch.boxes.repeat(views + 2, 1)
        )
        terms = {}
        for (name, network, loss, _), (reals, fakes) in zip(self._members, given, strict=True):
            logits: Logits = network(
                tree_map(lambda real, fake: torch.cat([real, fake.detach()]), reals, fakes), pairs
            )
            real, fake, wrong = logits.conditional.split(kinds)
            heads = [(real, fake)]
            if logits.unconditional is not None:
                heads.append((logits.unconditional[:count], logits.unconditional[count:]))
            terms[f"discriminator_{name}"] = discriminator_loss(loss, heads, wrong, batch.has_wrong)
            if logits.words is not None:
                real, fake, wrong = logits.words.split(kinds)
                on_words = discriminator_loss(self._word_loss, [(real, fake)], wrong, batch.has_wrong)
                terms["discriminator_words"] = self._word_level * on_words
        return terms

    def generator_losses(self, batch: GanInputs, given: list[DiscriminatorInputs], text: Text) -> Terms:
        """`text` has a caption for each fake. Each term is summed over the views."""
        views, terms = len(text.sentence) // len(batch.boxes), {}
        for (name, network, loss, weight), (reals, fakes) in zip(self._members, given, strict=True):
            fake: Logits = network(fakes, _pairs(text, batch.boxes))
            real = (
                network(reals, _pairs(batch.own_text, batch.boxes)) if loss.is_relativistic else (None, None)
            )
            heads = [
                generator_loss(loss, real[head], own) for head, own in enumerate(fake[:2]) if own is not None
            ]
            terms[f"adversarial_{name}"] = weight * views * torch.stack(heads).sum()
            if fake.words is not None:
                terms["word_level"] = (
                    self._word_level * views * generator_loss(self._word_loss, None, fake.words)
                )
        return terms

    def passes(
        self, batch: GanInputs, given: list[Any]
    ) -> Iterator[tuple[DiscriminatorPass, DiscriminatorPass]]:
        """For the regularisers: each stage's discriminator on the reals, and on the first view's fakes."""
        for member, (reals, fakes) in zip(self._members[: self._stages], given, strict=False):
            yield (
                _pass(member.network, reals, batch.own_text, batch.boxes),
                _pass(member.network, fakes[: len(reals)], batch.views[0], batch.boxes),
            )


def _pairs(text: Text, boxes: Tensor) -> Pairs:
    count = len(text.sentence)
    return Pairs(torch.arange(count, device=boxes.device), text, boxes.repeat(count // len(boxes), 1))


def _pass(network: Discriminator, images: Tensor, text: Text, boxes: Tensor) -> DiscriminatorPass:
    def discriminate(images: Tensor, sentence: Tensor) -> Tensor:
        logits: Logits = network(images, _pairs(text._replace(sentence=sentence), boxes))
        return logits.conditional + (0 if logits.unconditional is None else logits.unconditional)

    # Views, since torch's FLOP counter fails when `autograd.grad` is asked for a leaf.
    images, sentence = (each.detach().float().requires_grad_()[:] for each in (images, text.sentence))
    return DiscriminatorPass(images, sentence, discriminate)
