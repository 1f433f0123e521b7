"""All the networks that a finished model is made of."""

from collections.abc import Collection, Iterator
from typing import cast

import torch
from torch import Tensor, nn

from raygan.data.pixels import to_images
from raygan.networks import recolouring  # noqa: F401  It registers its editor.
from raygan.networks.backbones import SmallBackbone, VggDetails
from raygan.networks.correctors import CORRECTORS, Corrector
from raygan.networks.editors import EDITORS
from raygan.networks.encoders import Encoders, declare_encoders
from raygan.networks.generators import GENERATORS, Generator
from raygan.networks.generators.layout import mirrored, noise_parts
from raygan.networks.image_encoder import IMAGE_ENCODERS
from raygan.networks.inputs import GeneratorInputs, Noise, Photo, PhotoPart
from raygan.networks.layout_finder import LayoutFinder
from raygan.networks.layout_prior import LayoutPrior, PriorConfig
from raygan.networks.matting import matte
from raygan.networks.oklab import to_oklab
from raygan.parts import Declaration
from raygan.settings import NO_PART, ModelSettings, Settings


def has_editor(settings: ModelSettings) -> bool:
    return settings.corrector != NO_PART and settings.corrector in EDITORS.names()


def has_prior(settings: ModelSettings) -> bool:
    return GENERATORS[settings.generator.kind].needs_layout


def has_corrector(settings: ModelSettings) -> bool:
    return settings.corrector != NO_PART and not has_editor(settings)


def photo_parts(settings: ModelSettings) -> set[PhotoPart]:
    """What the model reads of a photo. Nothing, for one that cannot edit."""
    if has_editor(settings):
        return {"pixels"}
    of_corrector = CORRECTORS[settings.corrector].reads if has_corrector(settings) else ()
    return GENERATORS[settings.generator.kind].reads(settings).union(of_corrector)


def declare_model(settings: Settings) -> Iterator[tuple[str, Iterator[Declaration]]]:
    """The name of each of the system's networks, with the settings that it declares."""
    model = settings.model
    yield "encoders", declare_encoders(settings)
    if has_prior(model):
        yield "prior", iter([("model.generator", PriorConfig)])
    yield "generator", GENERATORS[model.generator.kind].declare(settings)
    if has_editor(model):
        yield "editor", EDITORS[model.corrector].declare(settings)
    if has_corrector(model):
        yield "corrector", CORRECTORS[model.corrector].declare(settings)


class System(Encoders):
    def __init__(self, settings: ModelSettings, vocabulary_size: int, *, text_only: bool = False) -> None:
        # In the order of the phases, so that a later part's settings never change an earlier one's start.
        super().__init__(settings.encoders, vocabulary_size, text_only=text_only)
        self.settings, self.reads = settings, photo_parts(settings)
        self.prior = LayoutPrior(settings) if has_prior(settings) else None
        self.generator = GENERATORS[settings.generator.kind](settings)
        self.generator.attach(self)
        has_details = IMAGE_ENCODERS[settings.encoders.backbones].has_details
        channels = settings.encoders.get("small_width") if has_details else VggDetails.channels
        self.corrector = (
            CORRECTORS[settings.corrector](settings, channels) if has_corrector(settings) else None
        )
        self.editor = EDITORS[settings.corrector](settings) if has_editor(settings) else None
        if self.editor:
            self.editor.size_for(vocabulary_size)
        self.own_finder = LayoutFinder() if settings.finds_subject and not self.prior else None
        self.vgg = VggDetails() if "details" in self.reads and not has_details else None
        self.trained_parts = set[str]()  # Those whose weights an earlier phase or a starting model gave.
        self.corrects_text = True  # Whether the corrector also redraws pictures that have no photo.
        # In a best model: the generator and corrector of the checkpoint that drew best from text alone.
        self.for_text: nn.ModuleDict | None = None
        self.remember_frozen()

    @property
    def finder(self) -> LayoutFinder | None:
        """What finds the subject of a photo that is to be edited."""
        if not (self.settings.finds_subject and self.reads):
            return None
        return self.prior.statistics.finder if self.prior else self.own_finder

    def remember_frozen(self) -> None:
        """No phase will train the weights that are frozen now."""
        self._frozen = {name for name, weight in self.named_parameters() if not weight.requires_grad}

    def train_only(self, parts: Collection[str]) -> None:
        for name, part in self.named_children():
            part.train(name in parts)
        for name, weight in self.named_parameters():
            weight.requires_grad_(name.partition(".")[0] in parts and name not in self._frozen)

    def without_corrector(self) -> None:
        """Drops the corrector or editor, for a model that is saved before it has been trained."""
        self.settings = self.settings.model_copy(update={"corrector": NO_PART})
        self.corrector, self.editor, self.vgg, self.reads = None, None, None, photo_parts(self.settings)

    def details(self, images: Tensor) -> Tensor:
        """VGG-16's relu2_2, or the small backbone's first layer in its place."""
        return (self.vgg or cast(SmallBackbone, self.image_encoder.backbone).details)(images)

    def see(self, images: Tensor, present: Tensor, parts: Collection[PhotoPart]) -> Photo:
        regions = vector = None
        if "vector" in parts:
            regions, vector = self.image_encoder(images)
        elif "regions" in parts:
            regions = self.image_encoder.regions(images)
        return Photo(present, images, regions, vector, self.details(images) if "details" in parts else None)

    def inputs(
        self,
        tokens: Tensor,
        noise: Noise,
        boxes: Tensor,
        photos: Tensor | None,
        subjects: Tensor | None = None,
    ) -> GeneratorInputs:
        """`photos` are [batch, height, width, 3] bytes, and `subjects` the finder's maps of them."""
        inputs = GeneratorInputs(self.text_encoder(tokens), noise, boxes, tokens=tokens)
        if photos is None:
            return inputs
        present = photos.new_ones(photos.shape[0], dtype=torch.bool)
        photo = self.see(images := to_images(photos), present, self.reads)
        if subjects is not None:
            photo = photo._replace(subject=subjects, matte=matte(to_oklab(images), subjects[:, :1]))
        return inputs._replace(photo=photo)

    def networks_for(self, inputs: GeneratorInputs) -> tuple[Generator, Corrector | None]:
        if inputs.photo.pixels is not None:
            return self.generator, self.corrector
        parts = dict((self if self.for_text is None else self.for_text).named_children())
        corrector = parts.get("corrector") if self.corrects_text else None
        return cast(Generator, parts["generator"]), cast(Corrector | None, corrector)

    def with_layout(self, inputs: GeneratorInputs) -> GeneratorInputs:
        """With a layout from the prior, if the generator needs one and has none."""
        if self.prior is None or inputs.layout is not None:
            return inputs
        return inputs._replace(
            layout=self.prior.sample(inputs.text, inputs.noise.z, noise_parts(inputs.noise).layout)
        )

    def forward(self, inputs: GeneratorInputs) -> Tensor:
        """The finished images."""
        photo = inputs.photo
        if photo.pixels is None:
            inputs = self.with_layout(inputs)
            return self.retouched(self.drawn(inputs), inputs)
        images = self.editor.edit(inputs) if self.editor else self.drawn(self.with_layout(inputs))
        return images if photo.matte is None else photo.pixels.lerp(images, photo.matte)

    def drawn(self, inputs: GeneratorInputs) -> Tensor:
        generator, corrector = self.networks_for(inputs)
        features = generator(inputs).features[-1]
        image = generator.last_to_image(features)
        return image if corrector is None else corrector(features, image, inputs)[0]

    def retouched(self, images: Tensor, inputs: GeneratorInputs) -> Tensor:
        if self.editor is None or inputs.layout is None or inputs.tokens is None:
            return images
        return self.editor.retouch(images, mirrored(inputs.layout, inputs.noise), inputs.tokens)
