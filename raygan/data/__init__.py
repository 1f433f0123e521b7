"""Sources, the store that they are prepared into, and the batches drawn from it."""
