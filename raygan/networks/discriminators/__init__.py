"""The kinds of discriminator."""

from raygan.networks.discriminators import boxed, capsule, convolutional  # noqa: F401  Each registers itself.
from raygan.networks.discriminators.base import (
    DISCRIMINATORS,
    Discriminator,
    Pairs,
    Verdict,
)
from raygan.networks.discriminators.spectral import advance_spectral_norms

__all__ = ["DISCRIMINATORS", "Discriminator", "Pairs", "Verdict", "advance_spectral_norms"]
