"""Layouts: 16×16 maps of where a photo's subject and its parts are, and reading a run's own."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from raygan.data.streaming import FolderReader, ReadAhead

SIDE, PARTS = 16, 12
# The channels: the subject's mask from -1 to 1, the background's blurred colour, and the parts.
SHAPE = (1 + 3 + PARTS, SIDE, SIDE)
SHARD_PHOTOS = 512
KEY, DTYPE = "layouts", torch.float16
_LAYOUT_BYTES = math.prod(SHAPE) * DTYPE.itemsize
_LENGTH_BYTES = 8  # A safetensors file has its header's length, the header, and then its tensor.


def shard_name(number: int) -> str:
    return f"shard-{number:05d}.safetensors"


def mask_and_parts(layouts: Tensor) -> tuple[Tensor, Tensor]:
    """The subject's mask, from 0 to 1, and the parts as they were before it was applied to them."""
    mask = ((layouts[:, :1] + 1) / 2).clamp(0, 1)
    return mask, layouts[:, -PARTS:] / mask.clamp(min=0.1)


def facing_score(layouts: Tensor, direction: Tensor) -> Tensor:
    """Positive for a layout that faces the usual way. Mirroring a layout changes its sign."""
    return (layouts * direction).sum((-3, -2, -1))


class LayoutTable:
    """The training photos' layouts, in order. Each is read alone, as a photo is."""

    def __init__(self, reader: FolderReader, facing: Tensor) -> None:
        self._reader, self._facing, self.is_remote = reader, facing, reader.is_remote
        self._start_of = functools.cache(self._read_start)
        self._contents = ReadAhead(self._read, reader)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without its threads, for loader processes."""
        return LayoutTable, (self._reader, self._facing)

    def expect(self, photos: Iterable[int]) -> None:
        """Starts fetching the layouts that will be read next."""
        self._contents.expect(photos)

    def __getitem__(self, photo: int) -> tuple[Tensor, bool]:
        """The layout, facing the usual way, and whether that took mirroring."""
        layout = torch.frombuffer(bytearray(self._contents[photo]), dtype=DTYPE).view(SHAPE).float()
        is_mirrored = bool(facing_score(layout, self._facing) < 0)
        return layout.flip(2) if is_mirrored else layout, is_mirrored

    def _read(self, photo: int) -> bytes:
        shard, row = divmod(photo, SHARD_PHOTOS)
        start = self._start_of(shard) + row * _LAYOUT_BYTES
        return self._reader.read_range(shard_name(shard), start, _LAYOUT_BYTES)

    def _read_start(self, shard: int) -> int:
        header_bytes = self._reader.read_range(shard_name(shard), 0, _LENGTH_BYTES)
        return _LENGTH_BYTES + int.from_bytes(header_bytes, "little")
