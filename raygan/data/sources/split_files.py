"""Reading the files that give a source's split: lists of photos or of classes, as text, tables or pickles."""

import posixpath
import re
from dataclasses import replace

from raygan.data.pickles import parse_plain_pickle
from raygan.data.records import File
from raygan.data.sources.cells import column_key, is_photo
from raygan.data.sources.columns import IMAGE_IDS, KNOWN_NAMES, NoPhotoColumnError
from raygan.data.sources.hints import Hints
from raygan.data.sources.listing import PHOTO_PATTERN
from raygan.data.sources.source import Source
from raygan.data.sources.split_names import PLAIN_WORDS, SPLIT_WORDS, split_in_name, words_in
from raygan.data.sources.table_formats import SUFFIXES
from raygan.data.sources.tables import PhotoTable
from raygan.errors import RayganError

_TEXTS, _PICKLES = (".txt", ".lst", ".list"), (".pickle", ".pkl")
_TABLES = (".csv", ".tsv", ".jsonl", ".xlsx", ".xls", ".ods")
_UNREAD = (".npy", ".npz", ".mat")
_SETTINGS = (".yaml", ".yml", ".toml")
_SAYS_SPLIT = {"split", "splits", "partition"}
_SAYS_LIST = {"filenames", "filelist", "names", "ids", "list", "files"}
_MAY_BE_SPLIT = re.compile("|".join([*SPLIT_WORDS, *_SAYS_SPLIT]))
_SPLIT_WORD = "|".join(SPLIT_WORDS)
_STATES_SPLITS = re.compile(
    rf"""(?: .*,|.*;|.*\t|\W* ) "?split"? (?: [,;\t].*|\r? ) \n (?s:.*) \b(?:{_SPLIT_WORD})\b  # A column.
    | .* "split": \s* "(?:{_SPLIT_WORD})"  # A field.
    | \W* "(?:{_SPLIT_WORD})": \s* \[ \s* "{PHOTO_PATTERN}"  # A list for each.""",
    re.IGNORECASE | re.VERBOSE,
)
_NAME = re.compile(rf"({PHOTO_PATTERN}|[^\s,;]+)(?:[\s,;]+(.*))?", re.IGNORECASE)
_NUMBER = re.compile(r"-?[\d.]+")
_CELEBA_SPLITS = {"0": "train", "1": "validation", "2": "test"}

Entry = tuple[str, str]  # A photo or a class, and its split.
_Named = tuple[str, str | None]  # With its split, if the file states one.


def looks_like_split(name: str) -> bool:
    """Whether it has no other likely meaning, as `test.txt`, `val_ids.json` and `train/filenames.pickle`."""
    if not _MAY_BE_SPLIT.search(name.lower()):
        return False
    path, suffix = posixpath.splitext(name.lower())
    folder, own = posixpath.split(path)
    words, parent = set(words_in(own)), posixpath.basename(folder)
    if suffix not in (*_TEXTS, *_PICKLES, *_TABLES, *_UNREAD, ".json", ""):
        return suffix in _SETTINGS and own in _SAYS_SPLIT
    if parent in _SAYS_SPLIT:
        return words != {"readme"}
    if re.search(r"\d", own) or not words <= {*SPLIT_WORDS, *PLAIN_WORDS, "classes"}:
        return False
    return bool(words & {*SPLIT_WORDS, *_SAYS_SPLIT} or (parent in SPLIT_WORDS and words & _SAYS_LIST))


def may_be_split(file: File) -> bool:
    """Such as `cars_test.txt` and `training_notes.txt`, where the content decides."""
    name = file.name.lower()
    if not (
        name.endswith((*_TEXTS, *_PICKLES, *_TABLES, ".json"))
        and _MAY_BE_SPLIT.search(posixpath.basename(name))
    ):
        return looks_like_split(name)
    if looks_like_split(name) or _SAYS_SPLIT.intersection(words_in(posixpath.basename(name))):
        return True
    if not split_in_name(name):
        return False
    # COCO's instances_val2017.json is large, and no list of names.
    return not name.endswith(".json") or bool(
        re.match(rf'[^{{]{{0,8}}\[\s*["\d]|\W*\w+":\s*\[\s*"{PHOTO_PATTERN}"', _start(file), re.IGNORECASE)
    )


def states_splits(file: File) -> bool:
    """Whatever its name, as an info.csv with a `split` column. Folders may hold a JSON for each photo."""
    name = file.name.lower()
    is_table = name.endswith((".csv", ".tsv", ".jsonl")) or (name.endswith(".json") and "/" not in name)
    return is_table and bool(_STATES_SPLITS.match(_start(file)))


def _start(file: File) -> str:
    return file.storage.cat_file(file.path, 0, 1024).decode("utf-8-sig", errors="replace")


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


def _names(file: File, source: Source, is_sure: bool) -> list[_Named] | None:
    suffix = posixpath.splitext(file.name.lower())[1]
    if suffix in (*_UNREAD, *_SETTINGS):
        raise cannot_apply(file, "raygan does not read that format")
    if suffix in _PICKLES:
        return [(name, None) for name in pickled_names(file)]
    is_text = suffix in (*_TEXTS, ".csv", ".tsv", "")
    lines = _lines(file) if is_text else []
    parsed = [_names_in(line, "partition" in file.name.lower()) for line in lines]
    is_table = bool(lines) and bool(_header(lines[0]))
    if is_text and all(parsed) and not is_table and (is_sure or len(lines) > 1):
        return [name for names in parsed for name in names]
    if table := suffix in SUFFIXES and _table(file, source):
        # Beside the table that the user chose, another with captions is another data set.
        return None if source.named_files and table.roles.captions else list(table.names())
    if is_sure and not is_text:
        raise cannot_apply(file, "it names no photos")
    names = (name for line, own in zip(lines, parsed, strict=True) for name in own or [(line, None)])
    return list(names) if is_sure else None


def _table(file: File, source: Source) -> PhotoTable | None:
    """The options that name columns are about the table of captions."""
    try:
        return PhotoTable(file, replace(source, hints=Hints()))
    except NoPhotoColumnError:
        return None


def _lines(file: File) -> list[str]:
    lines = [line for line in map(str.strip, file.lines()) if line and line[0] != "#"]
    if len(lines) == 1 and re.match(
        r"[\[(]|[^,]*,\s|(?:[^,]*,){2}", lines[0]
    ):  # All on one line, as Python prints them.
        return [name for cell in lines[0].split(",") if (name := cell.strip(" []()'\""))]
    return [line.replace('"', "") for line in lines[bool(lines and len(_header(lines[0])) == 1) :]]


def _header(line: str) -> list[str]:
    """Its titles, or none if it is no header."""
    titles = re.split("[,;\t]", line)
    return titles if any(column_key(title) in KNOWN_NAMES | IMAGE_IDS for title in titles) else []


def _names_in(line: str, has_numbered_splits: bool) -> list[_Named]:
    """After a name may come a split, numbers such as a class, or other files. Prose gives none."""
    if not (match := _NAME.fullmatch(line)):
        return []
    rest = re.findall(r"[^\s,;]+", match[2] or "")
    splits = [SPLIT_WORDS[word.lower()] for word in rest if word.lower() in SPLIT_WORDS]
    numbers = [word for word in rest if _NUMBER.fullmatch(word)]
    files = [word for word in rest if not _NUMBER.fullmatch(word) and re.search(r".\.\w+$", word)]
    if len(splits) + len(numbers) + len(files) < len(rest):
        return []
    split = splits[0] if splits else _CELEBA_SPLITS.get("".join(numbers)) if has_numbered_splits else None
    photos = [name for name in (match[1], *files) if is_photo(name)]
    # Without a suffix, `photo 1` may be a whole name.
    return [(name, split) for name in photos or dict.fromkeys([match[1], match[1] if split else line])]
