"""From an image and a condition to the features of another image, as editors and StackGAN's stage two do."""

from torch import Tensor, nn

from raygan.networks.blocks import Layer, ResidualBlock, Style, conv_block, up_blocks
from raygan.networks.joining import JoiningConv
from raygan.settings import GeneratorSettings


class ModulatedResidualBlock(ResidualBlock):
    """Feature-wise linear modulation (FiLM): the condition scales and shifts each hidden channel."""

    def __init__(self, channels: int, condition: int, style: Style) -> None:
        super().__init__(channels, style)
        self.scale_and_shift = nn.Linear(condition, 2 * style.widened(channels))

    def forward(self, features: Tensor, condition: Tensor) -> Tensor:  # type: ignore[override]
        scale, shift = self.scale_and_shift(condition)[..., None, None].chunk(2, dim=1)
        normed = self.first.norm(self.first.conv(features))
        return self._add(features, self._style.activate(shift.addcmul(normed, 1 + scale)))


class Translator(nn.Module):
    """Shrinks the image to a quarter, brings in the condition, and grows to `scale` times its size."""

    def __init__(self, settings: GeneratorSettings, width: int, scale: int) -> None:
        super().__init__()
        style, condition, middle = Style.of(settings), settings.condition, 4 * width
        self.channels = max(width // scale, 1)
        self._skips = settings.skip_connections
        self.encoder = nn.ModuleList(
            [
                Layer(nn.Conv2d(3, style.widened(width), 3, padding=1), nn.Identity(), style),
                conv_block(width, 2 * width, style, halving=True),
                conv_block(2 * width, middle, style, halving=True),
            ]
        )
        blocks, self.join = range(settings.residual_blocks), None
        if settings.modulation:
            self.residual = nn.ModuleList(ModulatedResidualBlock(middle, condition, style) for _ in blocks)
        else:
            wide = style.widened(middle)
            self.join = Layer(JoiningConv(middle, condition, wide, bias=False), style.norm(wide), style)
            self.residual = nn.ModuleList(ResidualBlock(middle, style) for _ in blocks)
        self.decoder = up_blocks(middle, self.channels, 4 * scale, style)

    def forward(self, images: Tensor, condition: Tensor) -> Tensor:
        encoded = [images]
        for layer in self.encoder:
            encoded.append(layer(encoded[-1]))
        features = encoded.pop()
        if self.join is not None:
            features = self.join(features, condition)
        for block in self.residual:
            features = block(features, condition) if self.join is None else block(features)
        for layer in self.decoder:
            features = layer(features)
            if self._skips and len(encoded) > 1:
                features = features + encoded.pop()
        return features
