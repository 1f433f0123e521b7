"""Judging and showing what a model draws."""
