"""The two GAN phases: the staged generator, and then the corrector on top of it."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raygan.data.batches import Batch
from raygan.data.pixels import to_images
from raygan.losses.adversarial import discriminator_loss, generator_loss, other_class
from raygan.losses.damsm import damsm_loss
from raygan.losses.distances import absolute_distance, kl_divergence, squared_distance
from raygan.networks.affine import Photo
from raygan.networks.discriminator import Discriminator
from raygan.networks.generator import Noise
from raygan.networks.system import System
from raygan.networks.text_encoder import Text
from raygan.objectives.base import Objective, Terms
from raygan.settings import AdversarialSchedule, Settings


class Task(NamedTuple):
    """What a micro-batch asks the generator to draw, and the real pairs to judge it by."""

    text: Text  # The captions to follow: each photo's own, or a swapped one.
    text_classes: Tensor
    noise: Noise
    has_photo: Tensor
    pull: Tensor  # How strongly each sample is pulled toward its photo.
    reals: list[Tensor]  # One batch for each discriminator.
    own_sentence: Tensor
    wrong_sentence: Tensor
    has_wrong: Tensor


class Drawing(NamedTuple):
    fakes: list[Tensor]  # One batch for each discriminator.
    photo: Photo
    terms: Terms  # The losses that only this phase has.


class Adversarial(Objective[Task, Drawing]):
    """Equation 10 of DM-ManiGAN, with photo dropout and swapped captions."""

    discriminators: nn.ModuleDict

    def __init__(
        self,
        system: System,
        settings: Settings,
        schedule: AdversarialSchedule,
        sizes: list[int],
        sees_photos: bool,
    ) -> None:
        super().__init__(system, settings)
        self.sizes = sizes
        self.image_size = sizes[-1]
        self.sees_photos = sees_photos
        self._photo_dropout = schedule.photo_dropout if sees_photos else 0
        self._swapped_captions = schedule.swapped_captions if sees_photos else 0
        width, features = settings.discriminator.width, settings.model.encoders.features
        self.discriminators = nn.ModuleDict(
            {str(size): Discriminator(size, width, features) for size in sizes}
        )

    def prepare(self, batch: Batch) -> Task:
        images, device = to_images(batch.pixels), batch.tokens.device
        text = self.system.text_encoder(batch.tokens)
        other, has_other = other_class(batch.classes)
        rows = torch.arange(len(images), device=device)

        # The batch is in random order, so evenly spaced lots give each role its share in every batch.
        lots = (rows + torch.rand((), device=device)) / len(images)
        has_photo = lots >= self._photo_dropout
        swapped = has_photo & (lots < self._photo_dropout + self._swapped_captions) & has_other
        caption_rows = torch.where(swapped, other, rows)

        smaller = [F.interpolate(images, size, mode="bilinear", antialias=True) for size in self.sizes[:-1]]
        return Task(
            text=text.select(caption_rows),
            text_classes=batch.classes[caption_rows],
            noise=self.system.generator.noise(len(images), device),
            has_photo=has_photo,
            pull=torch.where(swapped, self.settings.loss.swapped_pull, 1.0) * has_photo,
            reals=[*smaller, images],
            own_sentence=text.sentence,
            wrong_sentence=text.sentence[other],
            has_wrong=has_other,
        )

    def discriminator_terms(self, inputs: Task, outputs: Drawing) -> Terms:
        count = len(inputs.pull)
        rows = torch.arange(3 * count, device=inputs.pull.device) % (2 * count)  # Real, fake, real again.
        sentences = torch.cat([inputs.own_sentence, inputs.text.sentence, inputs.wrong_sentence])
        terms = {}
        for (size, judge), reals, fakes in zip(
            self.discriminators.items(), inputs.reals, outputs.fakes, strict=True
        ):
            unconditional, conditional = judge(torch.cat([reals, fakes.detach()]), rows, sentences)
            (real, fake), (real_matching, fake_matching, wrong) = unconditional.chunk(2), conditional.chunk(3)
            terms[f"discriminator_{size}"] = discriminator_loss(
                real, real_matching, fake, fake_matching, wrong, inputs.has_wrong
            )
        return terms

    def learner_terms(self, inputs: Task, outputs: Drawing) -> Terms:
        weights, fakes = self.settings.loss, outputs.fakes[-1]
        rows = torch.arange(len(fakes), device=fakes.device)
        terms = {
            f"adversarial_{size}": generator_loss(*judge(images, rows, inputs.text.sentence))
            for (size, judge), images in zip(self.discriminators.items(), outputs.fakes, strict=True)
        }
        if weights.damsm:
            regions, vector = self.system.image_encoder(fakes)
            damsm = damsm_loss(regions, vector, *inputs.text, inputs.text_classes, weights)
            terms["damsm"] = weights.damsm * torch.stack(damsm).sum()
        if weights.perceptual and outputs.photo.details is not None:
            distance = squared_distance(self.system.details(fakes), outputs.photo.details, inputs.pull)
            terms["perceptual"] = weights.perceptual * distance
        if weights.pixel and self.sees_photos:
            terms["pixel"] = weights.pixel * absolute_distance(fakes, inputs.reals[-1], inputs.pull)
        return terms | outputs.terms


class Synthesis(Adversarial):
    trains = ("generator",)

    def __init__(self, system: System, settings: Settings) -> None:
        super().__init__(
            system,
            settings,
            settings.synthesis,
            settings.model.generator.sizes,
            sees_photos=settings.model.acm,
        )

    def forward(self, inputs: Task) -> Drawing:
        generator, weights = self.system.generator, self.settings.loss
        photo = self.system.see(inputs.reals[-1], inputs.has_photo, with_details=weights.perceptual > 0)
        stages = generator(inputs.text, inputs.noise, photo)
        kl = weights.kl * kl_divergence(stages.mean, stages.log_variance)
        return Drawing(generator.images(stages), photo, {"kl": kl})


class Correction(Adversarial):
    trains = ("corrector",)

    def __init__(self, system: System, settings: Settings) -> None:
        super().__init__(system, settings, settings.correction, [settings.model.image_size], sees_photos=True)
        assert system.corrector is not None
        self._corrector = system.corrector
        self._corrector.start_from(system.generator.last_to_image)

    def forward(self, inputs: Task) -> Drawing:
        photo = self.system.see(inputs.reals[-1], inputs.has_photo, with_details=True)
        features = self.system.generator(inputs.text, inputs.noise, photo).features[-1]
        fakes = self._corrector(features, inputs.text, photo)
        weights, terms = self.settings.loss, {}
        if weights.pixel and self._photo_dropout:
            # With no photo to take detail from, an unheld corrector fools its discriminator with noise.
            uncorrected = self.system.generator.last_to_image(features)
            terms["anchor"] = weights.pixel * absolute_distance(fakes, uncorrected, ~inputs.has_photo)
        if weights.copy_penalty:
            distance = absolute_distance(fakes, inputs.reals[-1], inputs.has_photo)
            terms["copy_penalty"] = -weights.copy_penalty * distance
        return Drawing([fakes], photo, terms)
