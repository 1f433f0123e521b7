"""Reading the pickles that the public code ships, from Python 2 too."""

import io
import pickle
from typing import Any

from raygan.errors import RayganError


class PlainUnpickler(pickle.Unpickler):
    """Builds lists, dicts, numbers and strings, and imports nothing, so nothing in the file gets to run."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, encoding="utf-8")

    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


def parse_plain_pickle(content: bytes, name: object, expected: str) -> Any:
    try:
        return PlainUnpickler(io.BytesIO(content)).load()
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise RayganError(f"{name} is not {expected}: {error}.") from error
