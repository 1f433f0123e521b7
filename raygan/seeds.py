"""The range of seeds."""

MAX_SEED = 2**32 - 1  # torch's Mersenne Twister reads no more bits.
