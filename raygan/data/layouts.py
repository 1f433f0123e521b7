"""Layouts: 16×16 maps of where a photo's subject and its parts are, and reading a run's own."""

import functools
from collections.abc import Sequence

import torch
from safetensors.torch import load_file
from torch import Tensor

SIDE, PARTS = 16, 12
# The channels: the subject's mask from -1 to 1, the background's blurred colour, and the parts.
SHAPE = (1 + 3 + PARTS, SIDE, SIDE)
SHARD_PHOTOS = 512
KEY = "layouts"


def facing_score(layouts: Tensor, direction: Tensor) -> Tensor:
    """Positive for a layout that faces the usual way. Mirroring a layout changes its sign."""
    return (layouts * direction).sum((-3, -2, -1))


class LayoutTable:
    """The training photos' layouts, in order. The files are memory-mapped."""

    def __init__(self, files: Sequence[str], facing: Tensor) -> None:
        self._files, self._facing = files, facing

    @functools.cached_property
    def _shards(self) -> list[Tensor]:
        """Mapped on first use, so that a table goes to a loader process as file names."""
        return [load_file(file)[KEY] for file in self._files]

    def __getitem__(self, photo: int) -> tuple[Tensor, bool]:
        """The layout, facing the usual way, and whether that took mirroring."""
        shard, row = divmod(photo, SHARD_PHOTOS)
        layout = self._shards[shard][row].to(torch.float32)
        is_mirrored = bool(facing_score(layout, self._facing) < 0)
        return layout.flip(2) if is_mirrored else layout, is_mirrored
