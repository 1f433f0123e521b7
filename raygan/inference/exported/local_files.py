"""Stands in for `raygan.files` in an export, which reads only local files and so needs no fsspec."""

import os
from pathlib import Path

Location = str | os.PathLike[str]


def locate(location: Location) -> Path:
    return Path(location).expanduser()
