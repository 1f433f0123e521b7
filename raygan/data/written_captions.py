"""The captions that a model has written. They stay in the cache, so that no photo is captioned twice."""

import contextlib
import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from raygan.data.cleaning import in_threads
from raygan.data.records import Item, Record, Unread
from raygan.data.tokenizers import has_word
from raygan.files import cache_folder, make_folder

_VERSION = 1  # Raise it when the prompt or the decoding changes.
_LOCK_SECONDS = 60


class WrittenCaptions(contextlib.AbstractContextManager["WrittenCaptions"]):
    """Of one model, by the hash of a photo's file. Several commands may use it at once."""

    def __init__(self, captioner: str) -> None:
        # A folder's model may be trained further under the same name.
        folder = Path(captioner).expanduser()
        files = sorted(folder.resolve().iterdir()) if folder.is_dir() else []
        model = [(str(file), file.stat().st_mtime_ns) for file in files if file.is_file()] or captioner
        place = cache_folder() / "captions"
        make_folder(place)
        file = place / f"{key_of(json.dumps([_VERSION, model]).encode())}.sqlite"
        self._database = sqlite3.connect(file.path, _LOCK_SECONDS, check_same_thread=False)
        self._database.execute("CREATE TABLE IF NOT EXISTS captions (photo TEXT PRIMARY KEY, caption TEXT)")

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def get(self, key: str) -> list[str]:
        """Empty if the model has not seen the photo."""
        rows = self._database.execute("SELECT caption FROM captions WHERE photo = ?", [key])
        return [caption for (caption,) in rows]

    def add(self, captions: Iterable[tuple[str, str]]) -> None:
        """Each key with its caption."""
        with self._database:
            self._database.executemany("INSERT OR IGNORE INTO captions VALUES (?, ?)", captions)


def key_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def with_written_captions(items: Iterable[Item], captioner: str) -> Iterator[Item]:
    """Marks each photo that has no caption as the captioner's, and gives it what that has written so far."""
    with WrittenCaptions(captioner) as written:
        for item in in_threads(_read_unless_captioned, items):
            if isinstance(item, Record) and not _has_caption(item):
                item = replace(item, captions=written.get(key_of(item.image)), captioner=captioner)
            yield item


def _read_unless_captioned(item: Item) -> Item:
    return item.read() if isinstance(item, Unread) and not _has_caption(item.record) else item


def _has_caption(record: Record) -> bool:
    return any(map(has_word, record.captions))
