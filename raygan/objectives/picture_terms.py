"""The built-in terms of the generator's loss."""

import torch
import torch.nn.functional as F
from torch import Tensor

from raygan.errors import RayganError
from raygan.losses import distances
from raygan.losses.contrastive import Margin, Temperature, nt_xent, ranking_loss
from raygan.losses.damsm import Gammas, damsm_loss
from raygan.networks.backbones import VggDetails
from raygan.networks.generators import GENERATORS
from raygan.networks.inputs import Noise
from raygan.objectives.base import Terms
from raygan.objectives.gan import GanObjective
from raygan.objectives.gan_phases import Correction, Synthesis
from raygan.objectives.gan_values import GanInputs
from raygan.objectives.terms import LOSSES, LossInputs, LossTerm
from raygan.settings import Settings


class PhotoTerm(LossTerm):
    @classmethod
    def applies(cls, objective: type[GanObjective], settings: Settings) -> bool:
        return bool(objective.reads(settings.model))


@LOSSES.register("kl")
class KlDivergence(LossTerm):
    @classmethod
    def applies(cls, objective: type[GanObjective], settings: Settings) -> bool:
        return objective.samples_condition(settings.model)

    def forward(self, inputs: LossInputs) -> Tensor:
        assert inputs.generated.condition is not None
        return distances.kl_divergence(*inputs.generated.condition)


@LOSSES.register("damsm")
class Damsm(LossTerm):
    Config = Gammas
    reads_features = True

    def forward(self, inputs: LossInputs) -> Tensor:
        pairs = (inputs.regions, inputs.vector, *inputs.text[:3], inputs.batch.text_classes)
        return torch.stack(damsm_loss(*pairs, self.config)).sum()


@LOSSES.register("ranking")
class Ranking(LossTerm):
    Config = Margin
    reads_features = True

    def forward(self, inputs: LossInputs) -> Tensor:
        return ranking_loss(
            inputs.vector, inputs.text.sentence, inputs.batch.text_classes, self.config.margin
        )


@LOSSES.register("similarity")
class Similarity(LossTerm):
    """Minus the cosine between a picture's vector and its caption's."""

    reads_features = True

    def forward(self, inputs: LossInputs) -> Tensor:
        return -F.cosine_similarity(inputs.vector.float(), inputs.text.sentence).mean()


@LOSSES.register("contrastive")
class Contrastive(LossTerm):
    """The pictures of a photo's two captions are each other's positives."""

    class Config(Temperature):
        feature_interpolation: bool = False

    reads_features = needs_second_caption = first_view_only = True

    def forward(self, inputs: LossInputs) -> Tensor:
        first, second = inputs.all_vectors.float().chunk(2)
        between = (
            [first.lerp(second, inputs.batch.interpolation)] if self.config.feature_interpolation else []
        )
        return nt_xent(torch.stack([first, second, *between]), self.config.temperature)


@LOSSES.register("perceptual")
class Perceptual(LossTerm):
    def setup(self) -> None:
        system = self.objective.system
        has_own = system.vgg is not None or system.image_encoder.has_details
        self._details = system.details if has_own else self.objective.backbone(VggDetails)

    def forward(self, inputs: LossInputs) -> Tensor:
        targets = self._details(inputs.reals) if inputs.photo.details is None else inputs.photo.details
        return distances.squared_distance(self._details(inputs.fakes), targets, inputs.batch.sample_weights)


@LOSSES.register("total_variation")
class TotalVariation(LossTerm):
    def forward(self, inputs: LossInputs) -> Tensor:
        return distances.total_variation(inputs.fakes)


@LOSSES.register("pixel")
class Pixel(PhotoTerm):
    def forward(self, inputs: LossInputs) -> Terms:
        terms = {
            "pixel": distances.absolute_distance(inputs.fakes, inputs.reals, inputs.batch.sample_weights)
        }
        if inputs.generated.uncorrected is not None and self.objective.photo_use.photo_dropout:
            # With no photo to stay near, a corrector would fool its discriminator with noise.
            anchor = F.interpolate(inputs.generated.uncorrected, inputs.fakes.shape[-1])
            terms["anchor"] = distances.absolute_distance(inputs.fakes, anchor, ~inputs.batch.has_photo)
        return terms


@LOSSES.register("copy_penalty")
class CopyPenalty(PhotoTerm):
    @classmethod
    def applies(cls, objective: type[GanObjective], settings: Settings) -> bool:
        return issubclass(objective, Correction) and super().applies(objective, settings)

    def forward(self, inputs: LossInputs) -> Tensor:
        return -distances.absolute_distance(inputs.fakes, inputs.reals, inputs.batch.has_photo)


@LOSSES.register("reconstruction")
class Reconstruction(PhotoTerm):
    first_view_only = True

    def forward(self, inputs: LossInputs) -> Tensor:
        batch = inputs.batch
        redrawn = self.objective.generate(batch.for_generator(batch.own_text, inputs.photo))
        return distances.absolute_distance(redrawn.images[-1], inputs.reals, batch.has_photo)


@LOSSES.register("blended_captions")
class BlendedCaptions(LossTerm):
    """GAN-INT: the adversarial loss on pictures of captions that are halfway between two classes."""

    first_view_only = True

    def forward(self, inputs: LossInputs) -> Tensor:
        batch, adversary = inputs.batch, self.objective.adversary
        text = batch.own_text.blend(batch.wrong_text, torch.full_like(batch.sample_weights, 0.5))
        blends = self.objective.generate(batch.for_generator(text, inputs.photo))
        terms = adversary.generator_losses(batch, adversary.inputs(batch, blends.images)[0], text)
        return torch.stack(list(terms.values())).sum()


@LOSSES.register("stillness")
class Stillness(LossTerm):
    """A consistency loss. The batch's last quarter repeats the noise of its first, under other captions."""

    SAMPLES_FOR_A_PAIR = 4

    @classmethod
    def applies(cls, objective: type[GanObjective], settings: Settings) -> bool:
        """Only where the two pictures would differ in nothing but their caption."""
        kind = GENERATORS[settings.model.generator.kind]
        is_given_more = objective.reads(settings.model) or kind.needs_box or kind.needs_layout
        return issubclass(objective, Synthesis) and not is_given_more

    def setup(self) -> None:
        self._pairs = self.objective.config.batch_size // self.SAMPLES_FOR_A_PAIR
        if not self._pairs:
            raise RayganError(f"loss.stillness needs a batch_size of at least {self.SAMPLES_FOR_A_PAIR}.")

    def prepare(self, batch: GanInputs) -> GanInputs:
        noise = (torch.cat([part[: -self._pairs], part[: self._pairs]]) for part in batch.noise)
        return batch._replace(noise=Noise(*noise))

    def forward(self, inputs: LossInputs) -> Tensor:
        return distances.changed_area(inputs.fakes[: self._pairs], inputs.fakes[-self._pairs :])
