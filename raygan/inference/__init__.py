"""Saved models, and drawing and editing with them. Nothing here needs Ray or DeepSpeed."""
