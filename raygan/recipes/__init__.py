"""Recipes: short files that pick parts, loss weights and a schedule."""

from raygan.recipes.layers import describe, design_for, explicit_names, names, parse_overrides
from raygan.recipes.resolve import at_resolution, refuse_unread, resolve

__all__ = [
    "at_resolution",
    "describe",
    "design_for",
    "explicit_names",
    "names",
    "parse_overrides",
    "refuse_unread",
    "resolve",
]
