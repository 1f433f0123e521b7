"""Which of a table's columns holds what."""

import difflib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from raygan.data.records import Box
from raygan.data.sources import cells
from raygan.data.sources.cells import Row, column_key
from raygan.data.sources.hints import Hints
from raygan.data.sources.listing import PHOTO_SUFFIXES
from raygan.data.sources.split_names import SPLIT_WORDS, split_in_name
from raygan.errors import RayganError

SAMPLE_ROWS = 50
IMAGE_NAMES = {"image", "images", "img", "photo", "picture", "file", "path", "jpg", "png", "bytes"} | {
    start + end for start in ("image", "img", "photo", "file") for end in ("name", "path", "file", "filename")
}
IMAGE_IDS = {"imageid", "imgid", "photoid", "pictureid", "id", "name"}
# A column of an earlier group is preferred. Two of one group are ambiguous.
_CAPTIONS = (
    {"caption", "text", "prompt"},
    {"description", "sentence", "comment", "alttext"},
    {"txt", "cap", "raw"},
    {"conversation", "message", "output", "response"},
)
_ANSWERS = {"response", "output", "answer"}
_LABELS = ("label", "class", "classname", "category", "cls")
_SPLITS = ("split", "subset", "set", "partition", "datasplit")
_YES, _NO = ("1", "true", "yes"), ("0", "false", "no")
# For a column of yes or no, the split that yes stands for. No is `test` beside training, and else `train`.
_CLEAR_FLAGS = {
    **dict.fromkeys(("istrain", "istraining", "istrainingimage"), "train"),
    "istest": "test",
    **dict.fromkeys(("isval", "isvalidation"), "validation"),
}
# fastai's `is_valid` is a split, and another table's says that a row is sound. A `train` may be in the photo.
_UNCLEAR_FLAGS = {
    **dict.fromkeys(("isvalid", "valid", "val", "validation"), "validation"),
    "train": "train",
    "test": "test",
}
_FLAGGED_SPLITS = {
    name: dict.fromkeys(_YES, split) | dict.fromkeys(_NO, "test" if split == "train" else "train")
    for name, split in (_CLEAR_FLAGS | _UNCLEAR_FLAGS).items()
}
_FOLDERS = ("filepath", "folder", "directory", "dir", "path")
_BOXES = ("box", "bbox")
_BOX_PARTS = (("x", "y", "width", "height"), ("x", "y", "w", "h"), ("left", "top", "width", "height"))
_FLAGS = {"photos": "--image-column", "captions": "--caption-column"}
KNOWN_NAMES = {*IMAGE_NAMES, *_CAPTIONS[0], *_CAPTIONS[1], "captions", *_LABELS, *_SPLITS, *_BOXES}


class NoPhotoColumnError(RayganError):
    """The file is probably not a table of photos."""


class Roles(NamedTuple):
    image: str
    captions: list[str]  # Empty if the table has none.
    label: str | None
    split: str | None
    box: list[str]  # One column of four numbers, or four columns.
    folder: str | None = None  # May hold the folder of the photo that `image` names.

    @property
    def columns(self) -> list[str]:
        names = (self.image, *self.captions, self.label, self.split, *self.box, self.folder)
        return [name for name in dict.fromkeys(names) if name]

    def __str__(self) -> str:
        named: dict[str, Sequence[str | None]] = {
            "photos": [self.image],
            "captions": self.captions,
            "classes": [self.label],
            "splits": [self.split],
        }
        roles = (named | {"boxes": self.box}).items()
        return "; ".join(f"{role} from {', '.join(map(repr, names))}" for role, names in roles if any(names))

    def captions_of(self, row: Row) -> list[str]:
        return [text for column in self.captions for text in cells.captions_in(row.get(column))]

    def label_of(self, row: Row) -> str | None:
        return cells.text_in(row.get(self.label or ""))

    def split_of(self, row: Row, place: str) -> str | None:
        word = cells.text_in(row.get(self.split or ""))
        words = _FLAGGED_SPLITS.get(_last_key(self.split or ""), SPLIT_WORDS) if word else {}
        if word and word.lower() not in words:
            raise RayganError(
                f"{place}, has {self.split} {word!r}. Write train, validation or test, or rename the column."
            )
        return word and words[word.lower()]

    def box_of(self, row: Row, place: str) -> Box | None:
        numbers = [row.get(column) for column in self.box]
        try:
            return cells.box_in(numbers)
        except ValueError as error:
            raise RayganError(
                f"{place}, has the box {numbers}. "
                "Write left, top, width and height in pixels, or rename the column."
            ) from error


def find_roles(
    table: str, columns: Sequence[str], sample: Sequence[Row], hints: Hints, image: str | None = None
) -> Roles:
    """`sample` has the table's first rows. `image` is the column of photos, if that is known."""
    first = {column: [row.get(column) for row in sample] for column in columns}
    if image is None:
        image = (
            _named(table, columns, hints.image_column) if hints.image_column else _photo_column(table, first)
        )
    label = _named(table, columns, hints.label_column) if hints.label_column else _first_of(columns, _LABELS)
    split = _named(table, columns, hints.split_column) if hints.split_column else split_column(columns)
    split = split or next(
        (name for name in columns if name not in (image, label) and _holds_splits(name, first[name])), None
    )
    outer = [column for column in columns if "." not in column]
    if not split and (flag := _first_of(outer, [*_UNCLEAR_FLAGS])) and _holds_flags(first[flag]):
        raise RayganError(
            f"In {table}, {flag} may be a split. If it is, give --split-column {flag}, or else rename it."
        )
    boxes = (
        [_first_of(outer, _BOXES)],
        *([_first_of(outer, [part]) for part in each] for each in _BOX_PARTS),
    )
    box = next(([str(column) for column in found] for found in boxes if all(found)), [])
    folder = _first_of([column for column in outer if column != image], _FOLDERS)
    if asked := hints.caption_column:
        names = [asked] if asked in columns else asked.split(",")
        captions = [_named(table, columns, name.strip()) for name in names]
    else:
        taken = (
            label,
            split,
            folder,
            *box,
            None if any(map(cells.is_conversation, first.get(image, ()))) else image,
        )
        captions = _caption_columns(
            table, {name: first[name] for name in columns if name not in taken}, hints
        )
    return Roles(image, captions, None if label in captions else label, split, box, folder)


def split_column(columns: Collection[str]) -> str | None:
    return _first_of(columns, (*_SPLITS, *_CLEAR_FLAGS))


def no_column(table: str, role: str, columns: Collection[str]) -> str:
    listed, flag = ", ".join(columns) or "none", _FLAGS[role]
    return f"{table} has no column of {role}; its columns are {listed}. Name one with {flag}."


def _photo_column(table: str, first: Mapping[str, Sequence[Any]]) -> str:
    photos = [column for column in first if any(map(cells.is_photo, first[column]))]
    inline = [column for column in photos if any(map(cells.photo_bytes, first[column]))]
    usual = _by_name(inline or photos or first, IMAGE_NAMES)
    by_id = [column for column in first if column_key(column) in IMAGE_IDS]
    found = next(filter(None, (*usual, inline, photos, by_id)), None)
    if not found:
        raise NoPhotoColumnError(no_column(table, "photos", first))
    if len(found) > 1:
        raise _ambiguous(table, found, "photos")
    return found[0]


def _caption_columns(table: str, first: Mapping[str, Sequence[Any]], hints: Hints) -> list[str]:
    """Numbered columns count as one."""
    by_group = [_by_name(first, group, _family) for group in _CAPTIONS]
    outer, inner = zip(*by_group, strict=True)
    # Where captions are to be written, a column such as `camera` is no reason not to.
    wordy = [] if hints.writes_captions else [name for name in first if _is_wordy(name, first[name])]
    found = next(filter(None, (*outer, *inner, [name for name in wordy if "." not in name], wordy)), [])
    if any(_last_key(column) == "prompt" for column in found):  # It may be a question about the photo.
        found = [*found, *(name for name in _by_name(first, _ANSWERS)[0] if _is_wordy(name, first[name]))]
    if len({_family(column_key(column)) for column in found}) > 1:
        raise _ambiguous(table, found, "captions")
    return found


def _ambiguous(table: str, columns: Sequence[str], role: str) -> RayganError:
    return RayganError(
        f"In {table}, {' and '.join(columns)} could each hold the {role}. Name one with {_FLAGS[role]}."
    )


def _by_name(
    columns: Collection[str], keys: Collection[str], form: Callable[[str], str] = str
) -> tuple[list[str], list[str]]:
    """Those whose whole name is among the keys, and those whose last part is, such as `meta.caption`."""
    return (
        [column for column in columns if form(column_key(_without_suffix(column))) in keys],
        [column for column in columns if form(_last_key(column)) in keys],
    )


def _without_suffix(column: str) -> str:
    """A WebDataset's fields are named like files: `caption.txt`."""
    return column.rpartition(".")[0] if column.endswith((".txt", *PHOTO_SUFFIXES)) else column


def _last_key(column: str) -> str:
    return column_key(column.rpartition(".")[2])


def _first_of(columns: Collection[str], names: Sequence[str]) -> str | None:
    outer, inner = _by_name(columns, names)
    if outer:
        return min(outer, key=lambda column: names.index(column_key(_without_suffix(column))))
    return min(inner, key=lambda column: names.index(_last_key(column)), default=None)


def _named(table: str, columns: Sequence[str], name: str) -> str:
    outer, inner = _by_name(columns, [column_key(name)])
    found = [name] if name in columns else [c for c in columns if column_key(c) == column_key(name)] or outer
    if found or len(inner) == 1:
        return (found or inner)[0]
    nearest = difflib.get_close_matches(name, columns, n=1)
    advice = f"Did you mean {nearest[0]}?" if nearest else f"Its columns are {', '.join(columns) or 'none'}."
    raise RayganError(f"{table} has no column {name!r}. {advice}")


def _family(key: str) -> str:
    return key.rstrip("0123456789").removesuffix("s")


def _holds_splits(column: str, first: Sequence[Any]) -> bool:
    """Whatever its name, as in `phase` or `data set`. A caption may be the one word "train"."""
    words = {cell.strip() for cell in first if isinstance(cell, str)} - {""}
    is_caption = any(_family(_last_key(column)) in group for group in _CAPTIONS)
    # Beside a plain word, one such as `PublicTest` is a split too, and is refused when its row is read.
    return (
        any(word.lower() in SPLIT_WORDS for word in words)
        and all(map(split_in_name, words))
        and not is_caption
    )


def _holds_flags(first: Sequence[Any]) -> bool:
    words = {word.lower() for word in map(cells.text_in, first) if word}
    return bool(words) and words <= {*_YES, *_NO}


def _is_wordy(column: str, first: Sequence[Any]) -> bool:
    """Within an object, such as a photo's metadata, one word in Latin letters is not enough."""
    pattern = r"[^\W\d_]\s+[^\W\d_]|[^\W\d_a-zA-Z]" if "." in column else r"[^\W\d_]"
    texts = (
        text for cell in first for text in cells.captions_in(cell) if not re.fullmatch(r"\w+://\S+", text)
    )
    return any(re.search(pattern, text) and not cells.is_photo(text.partition("#")[0]) for text in texts)
