"""3×3 convs by Winograd's algorithm F(4×4, 3×3), from Lavin and Gray (2016).

A 4×4 tile of the output takes 36 products for each pair of channels, instead of 144. cuDNN does this itself,
but oneDNN does not, and with AVX2 its channels-last weight gradient is very slow on large maps.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TILE = 4
PIECE_TILES = 128  # Their transforms fit the cache.
_VECTORS = torch.backends.cpu.get_cpu_capability()
# With fewer, the transforms cost more than they save.
FEWEST_TILES, FEWEST_CHANNELS = 64, 64 if _VECTORS == "AVX2" else 128
# With AMD's AVX-512, oneDNN's direct convs are several times as fast as MKL's matrix products.
IS_FASTER = _VECTORS == "AVX2" or (
    _VECTORS == "AVX512" and "Intel" in torch.cpu.get_capabilities()["cpu_name"]
)

# The paper's Bᵀ, G and A. Their rows are for the points 0, 1, -1, 2, -2 and infinity.
_OF_INPUTS = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_OF_KERNELS = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
_OF_OUTPUTS = ((1, 0, 0, 0), (1, 1, 1, 1), (1, -1, 1, -1), (1, 2, 4, 8), (1, -2, 4, -8), (0, 0, 0, 1))


class Conv3x3(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=bias)

    def forward(self, features: Tensor) -> Tensor:
        return conv3x3(features, self.weight, self.bias)


def conv3x3(features: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    if suits_winograd(features, kernel):
        return winograd(features, kernel, bias)
    return F.conv2d(features, kernel, bias, padding=1)


def suits_winograd(features: Tensor, kernel: Tensor, scale: int = 1) -> bool:
    batch, _, height, width = features.shape
    return (
        IS_FASTER
        and features.is_cpu
        and not torch.compiler.is_compiling()
        and not torch.is_autocast_enabled("cpu")  # The transforms would magnify bfloat16's rounding.
        and min(kernel.shape[:2]) >= FEWEST_CHANNELS
        and batch * height * width * scale**2 >= FEWEST_TILES * TILE**2
        and height * scale % TILE == width * scale % TILE == 0
    )


def winograd(features: Tensor, kernel: Tensor, bias: Tensor | None, scale: int = 1) -> Tensor:
    """With a `scale` of 2, as if the features were first doubled by nearest upsampling."""
    source, of_kernels, target = _transforms(scale, kernel.dtype)
    matrices = (of_kernels @ kernel.permute(2, 3, 1, 0).reshape(9, -1)).unflatten(1, (kernel.shape[1], -1))
    result = _TiledProduct.apply(features, matrices, source, target)
    return result if bias is None else result.add_(bias[:, None, None])


class _Tiling(NamedTuple):
    """How a map is cut into square tiles, and a tile's pixels are transformed into points."""

    transform: Tensor  # [points, pixels]
    stride: int
    border: int  # Of pixels that a tile shares with its neighbours.

    @classmethod
    def of(cls, along_one_side: Tensor, stride: int) -> Self:
        return cls(along_one_side.kron(along_one_side), stride, (along_one_side.shape[1] - stride) // 2)

    def padded(self, maps: Tensor) -> Tensor:
        return F.pad(maps, [self.border] * 4) if self.border else maps

    def pieces(self, padded: Tensor) -> tuple[Tensor, ...]:
        """Views of some rows of tiles: [batch, row, column, pixel's row, pixel's column, channels]."""
        side = self.stride + 2 * self.border
        tiles = padded.unfold(2, side, self.stride).unfold(3, side, self.stride).movedim(1, -1)
        return tiles.split(math.ceil(PIECE_TILES / (len(tiles) * tiles.shape[2])), dim=1)

    def read(self, maps: Tensor) -> Iterator[Tensor]:
        """Each piece as [points, tiles, channels]."""
        for piece in self.pieces(self.padded(maps)):
            tiles = piece.reshape(-1, self.transform.shape[1], maps.shape[1])
            yield _tile_by_tile(self.transform, tiles).transpose(0, 1)

    def write(self, pieces: Iterator[Tensor], maps: Tensor) -> None:
        """The transpose of `read`, so tiles add up where they overlap."""
        padded = self.padded(maps).zero_() if self.border else maps
        for place, points in zip(self.pieces(padded), pieces, strict=True):
            tiles = _tile_by_tile(self.transform.T, points.transpose(0, 1)).view(place.shape)
            if not self.border:
                place.copy_(tiles)
                continue
            # Within one of these quarters, no two tiles overlap.
            for rows, columns in itertools.product([slice(self.stride), slice(self.stride, None)], repeat=2):
                place[..., rows, columns, :].add_(tiles[..., rows, columns, :])
        if self.border:
            maps.copy_(padded[..., self.border : -self.border, self.border : -self.border])


def _tile_by_tile(transform: Tensor, tiles: Tensor) -> Tensor:
    """Each small product fits the nearest cache, which one wide product for all the tiles would not."""
    return transform.expand(len(tiles), -1, -1).bmm(tiles)


@functools.cache
@torch.inference_mode(False)  # Training may use them later.
def _transforms(scale: int, dtype: torch.dtype) -> tuple[_Tiling, Tensor, _Tiling]:
    inputs, kernels, outputs = (
        torch.tensor(rows, dtype=dtype) for rows in (_OF_INPUTS, _OF_KERNELS, _OF_OUTPUTS)
    )
    sources = torch.arange(-1, TILE + 1) // scale + 1
    inputs = inputs @ F.one_hot(sources).to(dtype)
    used = inputs.any(1)  # Doubled pixels cancel at the point -1, which leaves 25 products.
    inputs, kernels, outputs = inputs[used], kernels[used], outputs[used]
    return _Tiling.of(inputs, TILE // scale), kernels.kron(kernels), _Tiling.of(outputs, TILE)


def _groups(first: Tensor, tiling: _Tiling, second: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Both batches, in groups of maps that fill a piece."""
    count = math.ceil(PIECE_TILES * tiling.stride**2 / (first.shape[2] * first.shape[3]))
    return zip(first.split(count), second.split(count), strict=True)


class _TiledProduct(torch.autograd.Function):
    """Multiplies each point by its own matrix. Its gradient is another such product, so penalties work."""

    @staticmethod
    def forward(context: Any, maps: Tensor, matrices: Tensor, source: _Tiling, target: _Tiling) -> Tensor:
        context.tilings = source, target
        context.save_for_backward(maps if context.needs_input_grad[1] else None, matrices)
        sides = (side // source.stride * target.stride for side in maps.shape[2:])
        shape = (len(maps), matrices.shape[2], *sides)
        result = torch.empty(shape, dtype=maps.dtype, memory_format=torch.channels_last)
        for own, place in _groups(maps, source, result):
            target.write((points @ matrices for points in source.read(own)), place)
        return result

    @staticmethod
    def backward(context: Any, of_result: Tensor) -> tuple[Tensor | None, ...]:
        (maps, matrices), (source, target) = context.saved_tensors, context.tilings
        of_maps = of_matrices = None
        if context.needs_input_grad[0]:
            of_maps = _TiledProduct.apply(of_result, matrices.mT, target, source)
        if context.needs_input_grad[1]:
            of_matrices = matrices.new_zeros(matrices.shape)
            for own, given in _groups(maps, source, of_result):
                for points, of_points in zip(source.read(own), target.read(given), strict=True):
                    of_matrices.baddbmm_(points.mT, of_points)
        return of_maps, of_matrices, None, None
