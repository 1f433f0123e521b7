"""Finding or starting Ray, and placing the training loop on its workers."""
