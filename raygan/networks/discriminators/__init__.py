"""The kinds of discriminator."""

from raygan.networks.discriminators import boxed, capsule, convolutional, galip, patch, residual  # noqa: F401  Each registers itself.
from raygan.networks.discriminators.base import (
    DISCRIMINATORS,
    Discriminator,
    LayeredDiscriminator,
    Logits,
    Pairs,
)
from raygan.networks.discriminators.spectral import advance_spectral_norms

__all__ = [
    "DISCRIMINATORS",
    "Discriminator",
    "LayeredDiscriminator",
    "Logits",
    "Pairs",
    "advance_spectral_norms",
]
