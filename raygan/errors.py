"""What raygan raises and warns of."""


class RayganError(Exception):
    """A problem that the user can fix. The message names the cause and the cure."""


class DivergedError(RayganError):
    """Training met a value that is not finite."""


class Stopped(KeyboardInterrupt):
    """A signal ended training."""

    def __init__(self, signal: int, *, is_saved: bool) -> None:
        super().__init__(signal)
        self.signal, self.is_saved = signal, is_saved


class UnchangedWarning(UserWarning):
    """An edit found no subject, or nothing to change in it."""


class UnknownWordWarning(UserWarning):
    """A caption has words that the model never saw, which it leaves out."""
