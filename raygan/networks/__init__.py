"""Single-device modules. Images are [batch, 3, height, width] in -1 to 1."""
