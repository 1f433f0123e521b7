"""The values that `torch.randn` gives for a seed on a CPU, to within rounding, from numpy alone."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

_BLOCK = 16


class SeededNormal:
    """Box–Muller on a Mersenne Twister. Successive calls go on in one stream, as on a `torch.Generator`."""

    def __init__(self, seed: int) -> None:
        self._twister = np.random.RandomState(seed)  # numpy guarantees that this stream never changes.
        self._singles = self._in_pairs()

    def __call__(self, count: int) -> NDArray[np.float32]:
        if count < _BLOCK:
            return np.fromiter(self._singles, np.float32, count)
        values, whole = self._uniform(count), count - count % _BLOCK
        values[:whole] = _in_blocks(values[:whole])
        if whole < count:  # The last block is drawn again, and overlaps the one before.
            values[-_BLOCK:] = _in_blocks(self._uniform(_BLOCK))
        return values

    def _words(self, count: int) -> NDArray[np.uint32]:
        return self._twister.randint(2**32, size=count, dtype=np.uint32)

    def _uniform(self, count: int) -> NDArray[np.float32]:
        return (self._words(count) % 2**24 / 2**24).astype(np.float32)

    def _in_pairs(self) -> Iterator[float]:
        """In double precision. A pair's second value waits for the next call that is short of a block."""
        while True:
            words = self._words(4).reshape(2, 2).tolist()
            turn, uniform = ((high << 32 | low) % 2**53 / 2**53 for high, low in words)
            radius = math.sqrt(-2 * math.log1p(-uniform))
            yield radius * math.cos(math.tau * turn)
            yield radius * math.sin(math.tau * turn)


def _in_blocks(uniform: NDArray[np.float32]) -> NDArray[np.float32]:
    """A block's first half gives the radii, and its second half the angles."""
    first, second = np.split(uniform.reshape(-1, _BLOCK), 2, axis=1)
    radii, angles = np.sqrt(-2 * np.log(1 - first)), math.tau * second
    return np.hstack([radii * np.cos(angles), radii * np.sin(angles)]).ravel()
