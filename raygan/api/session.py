"""What surrounds each function's work, so that the user's program is left as it was."""

import contextlib
from collections.abc import Iterator

from raygan.api.arguments import Device
from raygan.api.status import StatusLine


@contextlib.contextmanager
def session(progress: bool, device: Device | None = None) -> Iterator[StatusLine]:
    from raygan.cluster.connection import in_turn

    with in_turn(), contextlib.ExitStack() as stack:
        if device == "cpu":
            from raygan.devices import without_gpus

            stack.enter_context(without_gpus())
        yield stack.enter_context(StatusLine(quiet=not progress))
