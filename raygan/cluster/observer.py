"""Whoever watches a long command."""

from typing import Protocol

from raygan.training.progress import Progress


class Observer(Protocol):
    def say(self, message: str) -> None: ...
    def photo_prepared(self) -> None: ...
    def progress(self, progress: Progress) -> None: ...
    def scored(self, done: int, total: int) -> None: ...


class Quiet(Observer):
    """For work that nobody watches."""

    def say(self, message: str) -> None:
        pass

    def photo_prepared(self) -> None:
        pass

    def progress(self, progress: Progress) -> None:
        pass

    def scored(self, done: int, total: int) -> None:
        pass
