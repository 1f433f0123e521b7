"""Reading the files that give a source's split: lists of photos or of classes, as text, tables or pickles."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from raygan.data.pickles import parse_plain_pickle
from raygan.data.records import File
from raygan.data.sources.cells import column_key
from raygan.data.sources.columns import IMAGE_IDS, KNOWN_NAMES, NoPhotoColumnError
from raygan.data.sources.hints import Hints
from raygan.data.sources.listing import PHOTO_PATTERN, stem
from raygan.data.sources.source import Source
from raygan.data.sources.split_names import PLAIN_WORDS, SPLIT_WORDS, split_in_name, words_in
from raygan.data.sources.tables import PhotoTable
from raygan.errors import RayganError

_TEXTS, _PICKLES = (".txt", ".lst", ".list"), (".pickle", ".pkl")
_TABLES = (".csv", ".tsv", ".jsonl", ".xlsx", ".xls", ".ods")
_UNREAD = (".npy", ".npz", ".mat")
_SAYS_SPLIT = {"split", "splits", "partition"}
_SAYS_LIST = {"filenames", "filelist", "names", "ids", "list", "files"}
_MAY_BE_SPLIT = re.compile("|".join([*SPLIT_WORDS, *_SAYS_SPLIT]))
# A name, which may be followed by a split, by numbers such as its class, or by a second file.
_LINE = re.compile(
    rf"(?P<name>{PHOTO_PATTERN}|[^\s,;]+)(?:[\s,;]+(?:(?P<split>{'|'.join(SPLIT_WORDS)})|(?P<number>-?[\d.]+)|\S+\.\w+))*[\s,;]*",
    re.IGNORECASE,
)
_CELEBA_SPLITS = {"0": "train", "1": "validation", "2": "test"}

Entry = tuple[str, str]  # A photo or a class, and its split.


def looks_like_split(name: str) -> bool:
    """Whether it has no other likely meaning, as `test.txt`, `val_ids.json` and `train/filenames.pickle`."""
    if not (
        name.lower().endswith((*_TEXTS, *_PICKLES, *_TABLES, *_UNREAD, ".json"))
        and _MAY_BE_SPLIT.search(name.lower())
    ):
        return False
    folder, own = posixpath.split(stem(name).lower())
    words, parent = set(words_in(own)), posixpath.basename(folder)
    if parent in _SAYS_SPLIT:
        return words != {"readme"}
    if re.search(r"\d", own) or not words <= {*SPLIT_WORDS, *PLAIN_WORDS, "classes"}:
        return False
    return bool(words & {*SPLIT_WORDS, *_SAYS_SPLIT} or (parent in SPLIT_WORDS and words & _SAYS_LIST))


def may_be_split(name: str) -> bool:
    """Such as `cars_test.txt` and `training_notes.txt`, where the content decides."""
    if not _MAY_BE_SPLIT.search(name.lower()):
        return False
    is_named_so = bool(split_in_name(name) or _SAYS_SPLIT.intersection(words_in(posixpath.basename(name))))
    return looks_like_split(name) or (is_named_so and name.lower().endswith((*_TEXTS, *_PICKLES, *_TABLES)))


def read_split_file(file: File, source: Source) -> list[Entry] | None:
    """None if it is something else after all."""
    is_sure = looks_like_split(file.name)
    try:
        names = _names(file, source, is_sure)
    except RayganError:
        if is_sure or file.name.lower().endswith(_TABLES):
            raise
        return None
    if names is None:
        return None
    # `train_test.txt` says nothing of any one photo.
    said = {SPLIT_WORDS[word] for word in words_in(posixpath.basename(file.name)) if word in SPLIT_WORDS}
    folder = posixpath.basename(posixpath.dirname(file.name)).lower()
    own = "train" if said == {"train", "validation"} else said.pop() if len(said) == 1 else None
    own = own or (None if said else SPLIT_WORDS.get(folder))
    if not own and not all(split for _, split in names):
        raise cannot_apply(file, "it does not say train, validation or test for each photo")
    return [(name, str(split or own)) for name, split in names if name]


def cannot_apply(file: File, cause: str) -> RayganError:
    return RayganError(
        f"{file.name} looks like a split, but {cause}.\n"
        "List one name a line in train.txt and test.txt, or move the file away if it is no split."
    )


def pickled_names(file: File) -> list[str]:
    names = parse_plain_pickle(file.read(), file.name, "a plain list of names")
    if not isinstance(names, list | tuple) or not all(isinstance(name, str | bytes | int) for name in names):
        raise RayganError(f"{file.name} is not a plain list of names.")
    return [name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in names]


def _names(file: File, source: Source, is_sure: bool) -> list[tuple[str, Any]] | None:
    """Each name with its split, where the file states one."""
    name = file.name.lower()
    if name.endswith(_UNREAD):
        raise cannot_apply(file, "raygan does not read that format")
    if name.endswith(_PICKLES):
        return [(each, None) for each in pickled_names(file)]
    is_text = name.endswith((*_TEXTS, ".csv", ".tsv"))
    lines = [line for line in map(str.strip, file.lines()) if line and line[0] != "#"] if is_text else []
    if lines and all(
        column_key(cell) in KNOWN_NAMES | IMAGE_IDS | {"partition"} for cell in re.split("[,;\t]", lines[0])
    ):
        lines.pop(0)
    matches = [_LINE.fullmatch(line.replace('"', "")) for line in lines]
    if is_text and all(matches) and (is_sure or len(lines) > 1):
        return list(_listed(filter(None, matches), "partition" in name))
    try:
        table = (
            PhotoTable(
                file,
                replace(
                    source,
                    hints=Hints(
                        image_column=source.hints.image_column, split_column=source.hints.split_column
                    ),
                ),
            )
            if not name.endswith((".lst", ".list"))
            else None
        )
    except NoPhotoColumnError:
        table = None
    if table:  # Beside the table that the user chose, another with captions is another data set.
        return None if source.named_files and table.roles.captions else list(table.names())
    if is_sure and not is_text:
        raise cannot_apply(file, "it names no photos")
    return (
        [(match["name"] if match else line, None) for line, match in zip(lines, matches, strict=True)]
        if is_sure
        else None
    )


def _listed(matches: Iterator[re.Match[str]], has_numbered_splits: bool) -> Iterator[tuple[str, str | None]]:
    for match in matches:
        numbered = _CELEBA_SPLITS.get(match["number"]) if has_numbered_splits else None
        yield match["name"], SPLIT_WORDS.get((match["split"] or "").lower(), numbered)
        if match["number"] and not (numbered or match["split"]) and "." not in match["name"]:
            yield match[0], None  # `photo 1` may be a whole name.
