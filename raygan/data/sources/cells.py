"""What a table's cell means."""

import ast
import base64
import binascii
import functools
import math
import re
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from raygan.data.records import Box
from raygan.data.sources.listing import PHOTO_SUFFIXES

Row = dict[str, Any]

_EMPTY = ("", "nan", "null", "none", "n/a", "na", "#n/a")
# How JPEG, PNG, WebP and GIF files start, in base64.
_BASE64 = re.compile(r"(?:data:image/[\w.+-]+;base64,|(?=/9j/|iVBORw0|UklGR|R0lGOD))([A-Za-z0-9+/\s]{32,}=*)")
# Where an object in a list of captions has its text, in order of preference.
_TEXT_KEYS = ("raw", "caption", "text", "sentence", "phrase", "description", "prompt", "value", "content")
_SPEAKER_KEYS = ("role", "from", "speaker")
_ANSWERERS = ("assistant", "gpt", "model", "bot", "ai")


def column_key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


class Spellings:
    """Gives `Caption` in one row and `caption` in another the spelling that came first."""

    def __init__(self) -> None:
        self._by_key: dict[str, str] = {}
        self._spelt = functools.lru_cache(maxsize=4096)(
            lambda name: self._by_key.setdefault(column_key(name), name)
        )

    def unified(self, row: Row) -> Row:
        return {self._spelt(name): cell for name, cell in row.items()}


def flattened(row: Mapping[str, Any], prefix: str = "") -> Row:
    """The fields of an object become the columns `object.field`. Hugging Face's photo stays one cell."""
    flat: Row = {}
    for name, cell in row.items():
        if isinstance(cell, dict) and cell and not (cell.keys() <= {"bytes", "path"} or "bytes" in cell):
            flat |= flattened(cell, f"{prefix}{name}.")
        else:
            flat[prefix + name] = cell
    return flat


def is_photo(cell: Any) -> bool:
    return bool(photo_bytes(cell)) or photo_name(cell).lower().endswith(PHOTO_SUFFIXES)


def photos_in(cell: Any) -> list[Any]:
    """Conversation records have a list of photos, or name them among the parts of a message."""
    if not isinstance(cell, list):
        return [cell]
    if not is_conversation(cell):
        return cell
    contents = [_text_of(turn) for turn in cell]
    tagged = (
        name for text in contents if isinstance(text, str) for name in re.findall("<img>([^<]+)</img>", text)
    )
    parts = (part for content in contents if isinstance(content, list) for part in content)
    cells = (inner for part in parts if isinstance(part, dict) for inner in flattened(part).items())
    return [*tagged, *(inner for name, inner in cells if name != "text" and is_photo(inner))]


def photo_bytes(cell: Any) -> bytes | None:
    cell = _only_photo(cell, "bytes")
    if isinstance(cell, str) and (match := _BASE64.fullmatch(cell)):
        try:
            return base64.b64decode(f"{match[1]}==")
        except binascii.Error:
            return cell.encode()  # To be skipped as no known format.
    return cell if isinstance(cell, bytes) else None


def photo_name(cell: Any) -> str:
    name = _only_photo(cell, "path")
    return str(name).strip() if isinstance(name, str | int) and not photo_bytes(name) else ""


def _only_photo(cell: Any, part: str) -> Any:
    if isinstance(cell, list):
        cell = photos[0] if len(photos := photos_in(cell)) == 1 else None
    return cell.get(part) if isinstance(cell, dict) else cell


def text_in(cell: Any) -> str | None:
    """A class or split cell as text. A spreadsheet turns 3 into 3.0."""
    text = "" if cell is None else re.sub(r"^(\d+)\.0$", r"\1", str(cell).strip())
    text = unicodedata.normalize("NFKC", text) if text.isdecimal() else text  # Full-width digits.
    return None if text.lower() in _EMPTY else text


def captions_in(cell: Any) -> list[str]:
    if is_conversation(cell):
        return _first_answer(cell)
    if isinstance(cell, str) and re.fullmatch(r"""\s*\[\s*(["'].*["'],?)?\s*\]\s*""", cell, re.DOTALL):
        cell = _written_list(cell)
    texts = []
    for each in cell if isinstance(cell, list) else [cell]:
        inner = _text_of(each) if isinstance(each, dict) else each
        texts += inner if isinstance(each, dict) and isinstance(inner, list) else [inner]
    return [text for text in texts if isinstance(text, str) and text.strip().lower() not in _EMPTY]


def is_conversation(cell: Any) -> bool:
    return isinstance(cell, list) and any(_speaker(turn) in (*_ANSWERERS, "user", "human") for turn in cell)


def _first_answer(turns: list[Any]) -> list[str]:
    """Later answers are to follow-up questions, and do not describe the photo."""
    answer = next((_text_of(turn) for turn in turns if _speaker(turn) in _ANSWERERS), None)
    parts = answer if isinstance(answer, list) else [answer]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return captions_in(" ".join(text for text in texts if isinstance(text, str)).replace("<image>", " "))


def _speaker(turn: Any) -> str:
    return str(_first_of(turn, _SPEAKER_KEYS)).lower() if isinstance(turn, dict) else ""


def _text_of(entry: Any) -> Any:
    return _first_of(entry, _TEXT_KEYS) if isinstance(entry, dict) else None


def _first_of(entry: Mapping[str, Any], keys: Sequence[str]) -> Any:
    fields = {key.strip().lower(): cell for key, cell in entry.items()}
    return next((fields[key] for key in keys if fields.get(key)), None)


def _written_list(cell: str) -> Any:
    """As pandas and JSON write one. NumPy leaves out the commas, which would join its strings."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return [
                ast.literal_eval(text)
                for text in re.findall(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""", cell)
            ]
    except (ValueError, SyntaxError):
        return cell


def box_in(cells: Sequence[Any]) -> Box | None:
    """Raises ValueError for anything but four numbers, or nothing."""
    if len(cells) == 1:
        cell = cells[0]
        cells = cell if isinstance(cell, list) else re.findall(r"[^\s,;\[\]()]+", text_in(cell) or "")
    if not any(map(text_in, cells)):
        return None
    left, top, width, height = (float(str(cell).replace(",", ".")) for cell in cells)
    if not (0 < width < math.inf and 0 < height < math.inf and math.isfinite(left + top)):
        raise ValueError
    return left, top, width, height
