"""The JSON note in a picture's metadata, which says how it was made and that raygan may replace it."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from PIL import Image
from upath import UPath

from raygan.data import photos
from raygan.errors import RayganError
from raygan.files import Location, read_whole
from raygan.inference.hub import is_on_hub
from raygan.inference.model_folder import find_model, read_card, weights_sha256

SOFTWARE = "raygan"
_LOSSLESS = ("PNG", "WEBP")


def model_facts(location: Location) -> dict[str, str]:
    """Pictures get shared, so this gives the folder's name and never its path."""
    folder = find_model(location).resolve()
    named = PurePosixPath(str(location)) if is_on_hub(location) else folder
    return {
        "model": (named.parent if named.name == "model" else named).name,
        "recipe": read_card(folder).recipe,
        "weights_sha256": weights_sha256(folder),
    }


def encode_noted(frames: Sequence[Image.Image], image_format: str, facts: Mapping[str, Any]) -> bytes:
    """One frame is a picture, and more are an animation."""

    def encode(note: str) -> bytes:
        if len(frames) > 1:
            return photos.encode_animation(frames, image_format, note)
        return photos.encode_as(frames[0], image_format, note)

    pixels = _digest(frames[0]) if image_format in _LOSSLESS else _read(encode(""))[0]
    given = {name: value for name, value in facts.items() if value is not None}
    return encode(json.dumps({"software": SOFTWARE, **given, "pixels_sha256": pixels}))


def refuse_to_replace(file: UPath) -> None:
    """Raises unless raygan wrote the file. An image editor may keep the note, so pixels must match too."""
    if not file.exists() or not (content := read_whole(file)):
        return
    try:
        pixels, text = _read(content)
        note = json.loads(text)
    except (RayganError, ValueError):
        note = None
    if not (isinstance(note, dict) and note.get("software") == SOFTWARE):
        cause = "exists, and is not marked as raygan's"
    elif note.get("pixels_sha256") != pixels:
        cause = "has been changed since raygan wrote it"
    else:
        return
    raise RayganError(f"{file} {cause}. Give another name to --out, or --overwrite to replace it.")


def is_same_picture(first: bytes, second: bytes) -> bool:
    try:
        return first == second or _read(first)[0] == _read(second)[0]
    except RayganError:
        return False


def _read(content: bytes) -> tuple[str, str | bytes]:
    """The hash of a file's pixels, and its note."""
    with photos.opened(content) as picture:
        return _digest(picture), photos.note_in(picture)


def _digest(picture: Image.Image) -> str:
    return hashlib.sha256(picture.convert("RGBA").tobytes()).hexdigest()[:16]
