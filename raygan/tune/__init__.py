"""Searching a recipe's settings with Ray Tune."""
