"""Reading the pickles that the public code ships, from Python 2 too."""

import io
import pickle
from typing import Any, NoReturn

from raygan.errors import RayganError


class _PlainUnpickler(pickle.Unpickler):
    """Builds lists, dicts, numbers and strings, and imports nothing, so nothing in the file gets to run."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


def parse_plain_pickle(content: bytes, name: object, expected: str) -> Any:
    try:
        return _PlainUnpickler(io.BytesIO(content), encoding="utf-8").load()
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise RayganError(f"{name} is not {expected}: {error}.") from error
