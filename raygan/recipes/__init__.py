"""Recipes: short files that pick parts, loss weights and a schedule."""

from raygan.recipes.resolve import describe, names, parse_overrides, resolve

__all__ = ["describe", "names", "parse_overrides", "resolve"]
