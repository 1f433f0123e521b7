"""The ways to double a feature map's size. Each is built from its input and output channels."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raygan.networks.winograd import suits_winograd, winograd
from raygan.parts import Registry

UPSAMPLERS: Registry[Callable[[int, int], nn.Module]] = Registry("upsampling")


class UpsamplingConv(nn.Conv2d):
    """Nearest ×2 upsampling and then a 3×3 conv, in at least 2.25 times less arithmetic.

    Neighbouring taps of the kernel see the same source pixel, so the pair is a stride-2 transposed
    conv whose 4×4 kernel holds their sums.
    """

    # Smaller inputs are also the widest, and summing so large a kernel costs more than it saves.
    SMALLEST_FUSED = 16

    def __init__(self, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=bias)

    def forward(self, features: Tensor) -> Tensor:
        if features.shape[-1] < self.SMALLEST_FUSED:
            return self._tap_by_tap(features, *(_sources(size, features) for size in features.shape[2:]))
        if suits_winograd(features, self.weight, scale=2):
            return winograd(features, self.weight, self.bias, scale=2)
        padded = F.pad(self.weight, (1, 1, 1, 1))
        rows = padded[:, :, :-1] + padded[:, :, 1:]
        kernel = (rows[..., :-1] + rows[..., 1:]).flip(2, 3).transpose(0, 1)
        return F.conv_transpose2d(features, kernel, self.bias, stride=2, padding=1)

    def on_resized(self, features: Tensor, size: int) -> Tensor:
        """As if the square map were first resized bilinearly. An enlarged one is never built."""
        small = features.shape[-1]
        if small >= size:
            return self(F.interpolate(features, size, mode="bilinear") if small > size else features)
        identity = torch.eye(small, device=features.device, dtype=features.dtype)
        enlarging = F.interpolate(identity[None], size, mode="linear")[0]
        sources = (enlarging @ _sources(size, features).unflatten(1, (size, 3))).flatten(1)
        return self._tap_by_tap(features, sources, sources)

    def _tap_by_tap(self, features: Tensor, down: Tensor, across: Tensor) -> Tensor:
        """Each tap meets each source pixel once, in one product. Each output pixel then sums its shares."""
        batch, _, height, width = features.shape
        taps = F.linear(features.permute(0, 2, 3, 1), self.weight.permute(0, 2, 3, 1).flatten(0, 2))
        taps = taps.view(batch, height, width, -1, 3, 3).permute(0, 1, 4, 2, 5, 3)
        rows = across @ taps.reshape(batch, 3 * height, 3 * width, -1)
        summed = (down @ rows.flatten(2)).view(batch, len(down), len(across), -1)
        return (summed if self.bias is None else summed + self.bias).permute(0, 3, 1, 2)


def _sources(size: int, like: Tensor) -> Tensor:
    """[output position, source position and tap]: 1 where that output's tap lies on that source."""
    outputs, pairs = (torch.arange(count * size, device=like.device) for count in (2, 3))
    return ((outputs[:, None] + pairs % 3 - 1) // 2 == pairs // 3).to(like.dtype)


class ContentAwareConv(nn.Conv2d):
    """Content-aware upsampling (CARAFE; equations 1 to 3 of ECAGAN) and then a 3×3 conv."""

    WINDOW = 5
    COMPRESSED = 64

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=False)
        compressed = min(self.COMPRESSED, inputs)
        self.compress = nn.Conv2d(inputs, compressed, 1)
        self.predict = nn.Conv2d(compressed, 4 * self.WINDOW**2, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(self.upsample(features))

    def upsample(self, features: Tensor) -> Tensor:
        """Each output row is a banded matrix times five source rows, so no 25-fold copy is made."""
        (batch, channels, height, width), window = features.shape, self.WINDOW
        logits = self.predict(self.compress(features)).permute(0, 2, 3, 1)
        kernels = logits.unflatten(3, (window**2, 4)).softmax(3)
        # [batch, row, output row's half, output column's half, window's row, column, window's column]
        kernels = kernels.reshape(batch, height, width, window, window, 2, 2).permute(0, 1, 5, 6, 3, 2, 4)
        # Padded rows that are cut again one shorter each start a column further right.
        bands = F.pad(kernels, (0, width)).flatten(5)[..., :-width].unflatten(5, (width, -1))
        bands = bands.permute(0, 1, 2, 5, 3, 4, 6).reshape(batch, height, 4 * width, -1)
        padded = F.pad(features.permute(0, 2, 3, 1), (0, 0, *[window // 2] * 4))
        rows = torch.cat([padded[:, offset : offset + height] for offset in range(window)], dim=2)
        return (bands @ rows).view(batch, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)


def transposed_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.ConvTranspose2d(inputs, outputs, 4, stride=2, padding=1, bias=False)


UPSAMPLERS.register("nearest")(UpsamplingConv)
UPSAMPLERS.register("content-aware")(ContentAwareConv)
UPSAMPLERS.register("transposed")(transposed_conv)
