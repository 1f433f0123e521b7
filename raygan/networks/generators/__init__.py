"""The kinds of generator."""

from raygan.networks.generators import (  # noqa: F401  Each registers itself.
    boxed,
    dcgan,
    deep_fusion,
    galip,
    layout,
    modulated,
    staged,
    translating,
)
from raygan.networks.generators.base import GENERATORS, Generator, Stages

__all__ = ["GENERATORS", "Generator", "Stages"]
