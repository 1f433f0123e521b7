"""Copying a run's logs to an experiment tracker as they are written.

The driver does it, from the run folder. So workers need no credentials, no step waits for the tracker,
and whatever an outage or a kill left unsent is sent later.
"""

import contextlib
import io
import itertools
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from raygan.errors import RayganError
from raygan.files import is_local, read_whole, write_atomically
from raygan.settings import Section, flatten
from raygan.training.run import Run
from raygan.training.trackers import SHEET, Row, Tracker

SEND_SECONDS = 15
_ROWS_AT_ONCE = 50


class Sent(Section):
    """What a tracked run has received."""

    run_id: str | None = None
    rows: int = 0
    last_steps: dict[str, int] = {}  # By metric. A step that is taken again after a kill is not sent twice.

    def after(self, rows: list[Row]) -> "Sent":
        steps = {f"{row.phase}/{name}": row.step for row in rows for name in row.values}
        steps |= {f"{row.phase}/{SHEET}": row.step for row in rows if row.sheet}
        return Sent(run_id=self.run_id, rows=self.rows + len(rows), last_steps=self.last_steps | steps)


class TrackedRun:
    def __init__(self, run: Run, tracker: Tracker, warn: Callable[[str], object]) -> None:
        self._run, self._tracker, self._warn = run, tracker, warn
        self._kind = run.settings.logging.tracker
        self._file = run.folder / f"{self._kind}.json"
        self._sent = Sent.model_validate_json(read_whole(self._file)) if self._file.exists() else Sent()
        self._is_failing = False

    def open(self) -> None:
        settings = flatten(self._run.settings.model_dump(mode="json"))
        try:
            run_id = self._tracker.open(self._sent.run_id, _name(self._run), settings)
        except Exception as error:  # Each library has many kinds of its own.
            raise RayganError(f"{self._kind} could not start the tracked run: {error}") from error
        if run_id != self._sent.run_id:
            self._save(Sent(run_id=run_id))

    def has_unsent(self) -> bool:
        return next(self._unsent(), None) is not None

    def send(self) -> None:
        with self.warning_of_failure():
            for rows in map(list, itertools.batched(self._unsent(), _ROWS_AT_ONCE)):
                self._tracker.log(rows, self._sent.rows)
                self._save(self._sent.after(rows))

    def close(self, error: BaseException | None) -> None:
        self.send()
        with self.warning_of_failure():
            self._tracker.close(error)

    @contextlib.contextmanager
    def warning_of_failure(self) -> Iterator[None]:
        """A tracker's outage never ends training."""
        try:
            yield
            self._is_failing = False
        except Exception as error:
            if not self._is_failing:
                self._warn(
                    f"warning: Logs could not be sent to {self._kind}: {error}\n"
                    "The run folder has them all. They are sent later, or by the same command again."
                )
            self._is_failing = True

    def _save(self, sent: Sent) -> None:
        self._sent = sent
        write_atomically(self._file, sent.model_dump_json(indent=1).encode())

    def _unsent(self) -> Iterator[Row]:
        run = self._run
        # After a run is lengthened, the later phases' old logs stay for a while. So this is read first.
        # A sweep removes an ended trial's checkpoints, and then nothing is outdated.
        outdated = run.phases_left()[1:] if (run.folder / "checkpoints").exists() else []
        lines = run.metrics()
        for phase in (phase for phase in run.settings.active_phases if phase not in outdated):
            yield from self._unsent_of(phase, [line for line in lines if line["phase"] == phase])

    def _unsent_of(self, phase: str, lines: list[dict[str, Any]]) -> Iterator[Row]:
        folder, last_steps = self._run.folder, self._sent.last_steps
        # A phase that starts again from scratch gets curves of its own.
        restarts = len(list(folder.glob(f"set-aside/*/checkpoints/{phase}")))
        label = f"{phase}-{restarts + 1}" if restarts else phase
        files = folder.glob(f"samples/{phase}/step-*.jpg")
        sheets = {int(file.stem.removeprefix("step-")): file for file in files}

        def is_new(name: str, step: int) -> bool:
            return name not in ("phase", "step") and step > last_steps.get(f"{label}/{name}", 0)

        for line in lines:
            step = line["step"]
            values = {name: value for name, value in line.items() if is_new(name, step)}
            has_sheet = step in sheets and is_new(SHEET, step)
            if values or has_sheet:
                sheet = Image.open(io.BytesIO(read_whole(sheets[step]))) if has_sheet else None
                yield Row(label, step, values, sheet)


@contextlib.contextmanager
def tracking(run: Run, tracker: Tracker | None, warn: Callable[[str], object]) -> Iterator[None]:
    """Sends the run's logs every few seconds, and the rest on leaving."""
    if tracker is None:
        yield
        return
    tracked, ended, failure = TrackedRun(run, tracker, warn), threading.Event(), None

    def keep_sending() -> None:
        while not ended.wait(SEND_SECONDS):
            tracked.send()

    tracked.open()
    sender = threading.Thread(target=keep_sending, daemon=True)
    sender.start()
    try:
        yield
    except BaseException as error:
        failure = error
        raise
    finally:
        ended.set()
        sender.join()
        tracked.close(failure)


def send_unsent(run: Run, tracker: Tracker | None, warn: Callable[[str], object]) -> None:
    """For a run that is not training."""
    if tracker and (tracked := TrackedRun(run, tracker, warn)).has_unsent():
        with tracked.warning_of_failure():
            tracked.open()
            tracked.close(None)


def _name(run: Run) -> str:
    path = Path(run.folder.path)
    is_below = is_local(run.folder) and Path.cwd() in path.parents
    return str(path.relative_to(Path.cwd()) if is_below else run.folder)
