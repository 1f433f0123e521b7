"""The one line that shows what a long command is doing."""

import datetime
import sys
import threading
import time
from typing import TYPE_CHECKING, Self

from raygan.cluster.observer import Observer
from raygan.training.progress import Progress

if TYPE_CHECKING:
    from rich.console import RenderableType

LOG_SECONDS = 15


class StatusLine(Observer):
    """Rewritten in place on a terminal. In a log, it is repeated now and then."""

    def __init__(self, *, quiet: bool = False) -> None:
        from rich.console import Console
        from rich.live import Live

        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, quiet=quiet)
        # A terminal has room for one such line, and the main thread may be printing there.
        is_main = threading.current_thread() is threading.main_thread()
        self._is_live = self._console.is_terminal and is_main and not quiet
        self._live = Live(console=self._console, transient=True, redirect_stdout=False)
        self._logged_at = time.monotonic()
        self._photos = self._captioned = 0

    def __enter__(self) -> Self:
        if self._is_live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def say(self, message: str) -> None:
        self._live.update("")
        self._console.print(message, soft_wrap=True)
        self._logged_at = time.monotonic()

    def result(self, line: str) -> None:
        """On standard output, which may be the terminal that the status is on."""
        if self._is_live and sys.stdout.isatty():
            self._console.print(line, soft_wrap=True)
        elif not self._console.quiet:
            print(line)

    def log(self, line: str) -> None:
        """Prints only to a log. A terminal shows the same through `display`."""
        if not self._is_live:
            self.say(line)

    def display(self, table: "RenderableType") -> None:
        if self._is_live:
            self._live.update(table)

    def show(self, line: str) -> None:
        if self._is_live:
            self._live.update(line)
        elif time.monotonic() - self._logged_at > LOG_SECONDS:
            self.say(line)

    def photo_prepared(self) -> None:
        self._photos += 1
        self.show(f"preparing  {self._photos:,} photos")

    def photos_captioned(self, count: int) -> None:
        self._captioned += count
        self.show(f"captioning  {self._captioned:,} photos")

    def scored(self, done: int, total: int) -> None:
        self.counted("scoring", done, total)

    def counted(self, doing: str, done: int, total: int) -> None:
        self.show(f"{doing}  {done:,}/{total:,}")

    def progress(self, progress: Progress) -> None:
        left = datetime.timedelta(seconds=round(progress.seconds_left))
        line = (
            f"{progress.phase:<10}  step {progress.step:,}/{progress.steps:,}  "
            f"{progress.images_per_second:,.1f} images/s  "
            f"{left} left  data wait {progress.data_wait:.0%}"
        )
        if progress.step == progress.steps:
            self.say(line)
        else:
            self.show(line)
