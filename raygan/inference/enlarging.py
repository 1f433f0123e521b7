"""A bicubic enlargement to a photo's size, in strips that fit the CPU's cache."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_STRIP_PIXELS, _MOST_ROWS = 150_000, 128


class Strip(NamedTuple):
    rows: slice  # Of the enlargement.
    sources: slice  # The small picture's rows that those depend on.
    weights: NDArray[np.float32]  # [rows, sources]
    width: int

    def enlarged(self, small: NDArray[np.float32]) -> NDArray[np.float32]:
        """Pillow widens the few source rows. A matrix product makes the rest, several times as fast."""
        size = (self.width, self.weights.shape[1])
        channels = map(Image.fromarray, np.moveaxis(small[self.sources], 2, 0))
        wide = np.stack(
            [np.asarray(each.resize(size, Image.Resampling.BICUBIC)) for each in channels], axis=2
        )
        return (self.weights @ wide.reshape(len(wide), -1)).reshape(-1, *wide.shape[1:])


def strips(small_height: int, size: tuple[int, int]) -> Iterator[Strip]:
    width, height = size
    identity, scale = Image.fromarray(np.eye(small_height, dtype=np.float32)), small_height / height
    step = min(max(1, _STRIP_PIXELS // width), _MOST_ROWS)
    for top in range(0, height, step):
        bottom = min(top + step, height)
        box = (0, top * scale, small_height, min(bottom * scale, small_height))
        weights = np.asarray(identity.resize((small_height, bottom - top), Image.Resampling.BICUBIC, box))
        used = np.flatnonzero(weights.any(0))
        sources = slice(used[0], used[-1] + 1)
        yield Strip(slice(top, bottom), sources, weights[:, sources], width)
