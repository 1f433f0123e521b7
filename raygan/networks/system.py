"""All the networks that a finished model is made of."""

from torch import Tensor, nn

from raygan.networks.affine import Photo
from raygan.networks.backbones import Inception, SmallBackbone, VggDetails
from raygan.networks.corrector import Corrector
from raygan.networks.generator import Generator, Noise
from raygan.networks.image_encoder import ImageEncoder
from raygan.networks.pretrained import load_pretrained
from raygan.networks.text_encoder import TextEncoder
from raygan.settings import ModelSettings, PretrainedSettings


class System(nn.Module):
    def __init__(self, settings: ModelSettings, vocabulary_size: int, *, with_details: bool = False) -> None:
        """`with_details` asks for detail features even if there is no corrector to read them."""
        super().__init__()
        self.settings = settings
        encoders = settings.encoders
        small = SmallBackbone(encoders.small_width) if encoders.backbones == "small" else None
        self.text_encoder = TextEncoder(
            vocabulary_size, encoders.embedding, encoders.features, encoders.dropout
        )
        self.image_encoder = ImageEncoder(small or Inception(), encoders.features)
        self.vgg = VggDetails() if small is None and (with_details or settings.dcm) else None
        self.generator = Generator(settings)
        detail_channels = small.detail_channels if small else VggDetails.channels
        self.corrector = Corrector(settings, detail_channels) if settings.dcm else None

    def load_backbones(self, sources: PretrainedSettings) -> None:
        for backbone in (self.image_encoder.backbone, self.vgg):
            if isinstance(backbone, Inception | VggDetails):
                load_pretrained(backbone, sources)

    @property
    def sees_photos(self) -> bool:
        return self.generator.acm is not None or self.corrector is not None

    def details(self, images: Tensor) -> Tensor:
        """VGG-16's relu2_2, or what stands in for it."""
        backbone = self.image_encoder.backbone
        if isinstance(backbone, SmallBackbone):
            return backbone.details(images)
        assert self.vgg is not None, "this system was built without detail features"
        return self.vgg(images)

    def see(self, images: Tensor, present: Tensor, *, with_details: bool) -> Photo:
        regions = self.image_encoder.regions(images) if self.generator.acm is not None else None
        return Photo(regions, self.details(images) if with_details else None, present)

    def forward(self, tokens: Tensor, noise: Noise, photos: Tensor | None = None) -> Tensor:
        """The finished images: edits of `photos`, or drawn from the captions alone."""
        text, photo = self.text_encoder(tokens), None
        if photos is not None:
            present = tokens.new_ones(len(tokens)).bool()
            photo = self.see(photos, present, with_details=self.corrector is not None)
        features = self.generator(text, noise, photo).features[-1]
        if self.corrector is None:
            return self.generator.last_to_image(features)
        return self.corrector(features, text, photo)
