"""The text files that come with data sets."""

from dataclasses import replace

from upath import UPath

from raygan.data.records import Record, Skipped
from raygan.errors import RayganError


def read_lines(path: UPath) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:  # UTF-16 without its mark decodes, as nonsense.
        raise RayganError(f"{path} is not UTF-8. Save it as UTF-8.")
    return text.splitlines()


def captioned(record: Record, file: UPath) -> Record | Skipped:
    """The record with the file's lines as its captions."""
    try:
        return replace(record, captions=read_lines(file))
    except FileNotFoundError:
        return Skipped(record.name, "no caption file")
    except RayganError:
        return Skipped(record.name, "the caption file is not UTF-8")
