"""Losses as pure functions of tensors, in float32."""
