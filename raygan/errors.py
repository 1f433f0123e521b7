"""What raygan raises and warns of."""


class RayganError(Exception):
    """A problem that the user can fix. The message names the cause and the cure."""


class DivergedError(RayganError):
    """Training met a value that is not finite."""


class UnknownWordWarning(UserWarning):
    """A caption has words that the model never saw, which it leaves out."""
