"""Progress callbacks for long commands."""

from raygan.training.progress import Progress


class Observer:
    """Ignores everything. The commands use a subclass that shows a status line."""

    def say(self, message: str) -> None: ...

    def photo_prepared(self) -> None: ...

    def photos_captioned(self, count: int) -> None: ...

    def progress(self, progress: Progress) -> None: ...

    def scored(self, done: int, total: int) -> None: ...
