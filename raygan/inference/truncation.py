"""The truncation trick, as BigGAN and DF-GAN define it: less variety, for more typical pictures."""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from raygan.errors import RayganError

BOUND = 2
MAX_TRUNCATION = 1


def check_truncation(truncation: float | None) -> None:
    if truncation is not None and not 0 <= truncation <= MAX_TRUNCATION:
        raise RayganError(f"The truncation is {truncation}; it must be from 0 to {MAX_TRUNCATION}.")


def truncate(noise: NDArray[np.float32], truncation: float | None) -> NDArray[np.float32]:
    """Maps standard normal noise to a standard normal truncated to [-2, 2], times `truncation`.

    Each value keeps its quantile, so a seed stays recognisable. Resampling would give it another picture.
    """
    if truncation is None:
        return noise
    normal = NormalDist()
    inside = normal.cdf(BOUND) - normal.cdf(-BOUND)
    values = [normal.inv_cdf(0.5 + inside * (normal.cdf(value) - 0.5)) for value in noise.ravel().tolist()]
    return (truncation * np.reshape(values, noise.shape)).astype(np.float32)
