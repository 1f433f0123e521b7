"""The encoder and decoder of SISGAN (Dong and others, 2017) and its descendants."""

from torch import nn

from raygan.networks.blocks import Style, ToImage, initialise_orthogonally
from raygan.networks.cues import Cues, PhotoPart
from raygan.networks.generators.base import GENERATORS, Generator, Stages
from raygan.networks.translator import Translator
from raygan.settings import ModelSettings


@GENERATORS.register("editor")
class Editor(Generator):
    options = ("generator.modulation", "generator.skip_connections", "corrector")
    needs_photo = True

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        own = settings.generator
        self.translator = Translator(own, own.width, scale=1)
        self.to_images = nn.ModuleList([ToImage(own.width, Style.of(own))])
        initialise_orthogonally(self)

    @classmethod
    def reads(cls, settings: ModelSettings) -> set[PhotoPart]:
        return {"pixels"}

    def forward(self, cues: Cues) -> Stages:
        condition, gaussian = self.conditioning(cues)
        return Stages([self.translator(cues.photo.pixels, condition)], gaussian)
