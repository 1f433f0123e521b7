"""The text files that users bring."""

from upath import UPath

from raygan.errors import RayganError


def decode(content: bytes, name: object) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:  # UTF-16 without its mark decodes, as nonsense.
        raise RayganError(f"{name} is not UTF-8. Save it as UTF-8.")
    return text


def read_lines(path: UPath) -> list[str]:
    return decode(path.read_bytes(), path).splitlines()
