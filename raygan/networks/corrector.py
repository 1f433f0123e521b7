"""The detail correction module (DCM): section 2.6 of DM-ManiGAN."""

import torch
from torch import Tensor, nn

from raygan.networks.affine import AffineCombination, Photo
from raygan.networks.attention import ChannelAttention, WordAttention
from raygan.networks.blocks import QUIET, ResidualBlock, ToImage, initialise_orthogonally
from raygan.networks.text_encoder import Text
from raygan.settings import ModelSettings


class Corrector(nn.Module):
    """Redraws the last stage's image from its features, the words and the photo's fine detail."""

    def __init__(self, settings: ModelSettings, detail_channels: int) -> None:
        super().__init__()
        inputs, width, word_features = (
            settings.generator.width,
            settings.dcm_width,
            settings.encoders.features,
        )
        self.word_attention = WordAttention(inputs, word_features)
        self.channel_attention = ChannelAttention(settings.image_size, word_features)
        # The paper keeps all three joined parts' channels; a narrower corrector is much cheaper.
        self.narrow = nn.Identity() if width == 3 * inputs else nn.Conv2d(3 * inputs, width, 1)
        self.first_acm = AffineCombination(width, detail_channels, settings.acm_width)
        self.residual = nn.Sequential(
            *(ResidualBlock(width) for _ in range(settings.generator.residual_blocks))
        )
        self.second_acm = AffineCombination(width, detail_channels, settings.acm_width)
        self.to_image = ToImage(width)
        initialise_orthogonally(self)

    @torch.no_grad()
    def start_from(self, last_stage: ToImage) -> None:
        """Begin by drawing nearly the last stage's image, so that training need not relearn it."""
        inputs = last_stage.conv.in_channels
        self.first_acm.start_quiet()
        self.second_acm.start_quiet()
        for block in self.residual:
            block.get_parameter("norm2.weight").mul_(QUIET)
        if isinstance(self.narrow, nn.Conv2d):
            self.narrow.weight *= QUIET
            self.narrow.weight[:inputs, :inputs, 0, 0] = torch.eye(inputs)
        self.to_image.conv.weight *= QUIET
        self.to_image.conv.weight[:, :inputs] = last_stage.conv.weight

    def forward(self, features: Tensor, text: Text, photo: Photo | None = None) -> Tensor:
        seen = (photo.details, photo.present) if photo else (None, None)
        joined = [features, self.word_attention(features, text), self.channel_attention(features, text)]
        features = self.first_acm(self.narrow(torch.cat(joined, dim=1)), *seen)
        return self.to_image(self.second_acm(self.residual(features), *seen))
