"""The split that a word, a file's name or a folder's name stands for."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "restval", "trainval"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "eval"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}
# Words that say that a file or a folder holds photos or their names, and nothing about which.
PLAIN_WORDS = {
    *(
        "image",
        "images",
        "img",
        "imgs",
        "photo",
        "photos",
        "picture",
        "pictures",
        "pics",
        "jpg",
        "jpeg",
        "png",
    ),
    *(
        "data",
        "dataset",
        "file",
        "files",
        "filenames",
        "filelist",
        "names",
        "id",
        "ids",
        "keys",
        "list",
        "lists",
    ),
    *("set", "sets", "split", "splits", "partition", "index", "indices", "idx", "paths"),
}
_JOINED = re.compile(f"^({'|'.join(SPLIT_WORDS)})({'|'.join(PLAIN_WORDS)}|classes)$")
_BEFORE_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")


def words_in(name: str) -> list[str]:
    """In lower case, with `trainA` and `testlist` taken apart."""
    words = re.findall(r"[^\W\d_]+", _BEFORE_CAPITAL.sub(" ", name).lower())
    return " ".join(_JOINED.sub(r"\1 \2", word) for word in words).split()


def split_in_name(name: str) -> str | None:
    words = words_in(posixpath.basename(name))
    return next((SPLIT_WORDS[word] for word in reversed(words) if word in SPLIT_WORDS), None)


def are_named_by_split(names: Iterable[str]) -> bool:
    """As `train_1.jpg` and `test_1.jpg` are. One photo without such a word shows that they are not."""
    splits = set()
    for name in names:
        if not (split := split_in_name(name)):
            return False
        splits.add(split)
    return "train" in splits and len(splits) > 1


def split_of_folder(name: str) -> str | None:
    """From a folder on the file's path that is named just `train`, `test` or the like."""
    return next((SPLIT_WORDS[part] for part in name.lower().split("/")[:-1] if part in SPLIT_WORDS), None)


class SplitFolders:
    """Also finds folders such as `cars_train` beside `cars_test`. A lone `test_tube` is no split."""

    def __init__(self, names: Iterable[str]) -> None:
        """`names` are the photos'."""
        folders = {posixpath.dirname(name) for name in names}
        alike: dict[tuple[str, ...], dict[str, str | None]] = defaultdict(dict)
        for folder in {top for each in folders for top in _tops(each)}:
            parent, name = posixpath.split(folder)
            rest = [word for word in words_in(name) if word not in SPLIT_WORDS and word not in PLAIN_WORDS]
            if (split := split_in_name(name)) or (not rest and words_in(name)):
                alike[parent, *rest][folder] = split
        self._splits = {
            folder: split
            for group in alike.values()
            for folder, split in group.items()
            if split and len(set(group.values())) > 1
        }
        self.splits = {split for folder in folders if (split := self.split_of(f"{folder}/"))}

    def is_paired(self, folder: str) -> bool:
        return folder in self._splits

    def split_of(self, name: str) -> str | None:
        tops = _tops(posixpath.dirname(name)) if self._splits else []
        return split_of_folder(name) or next(filter(None, map(self._splits.get, tops)), None)


def _tops(folder: str) -> list[str]:
    """a, a/b and a/b/c."""
    parts = folder.split("/")
    return ["/".join(parts[: end + 1]) for end in range(len(parts))]
