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


class NoSubjectWarning(UserWarning):
    """A photo shows nothing like the model's subject, so it is left as it is."""


class UnknownWordWarning(UserWarning):
    """A caption has words that the model never saw, which it leaves out."""
