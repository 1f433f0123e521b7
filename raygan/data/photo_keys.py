"""Telling whether a photo in one store is a photo in another."""

import contextlib
import hashlib
import json
from collections.abc import Set

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from raygan.data.photos import open_photo
from raygan.data.split import Split, Summary
from raygan.data.store import Store
from raygan.data.subsets import Subset
from raygan.files import cache_folder, write_atomically

_JPEG_START = b"\xff\xd8"


def keys_of(store: Store, subset: Subset) -> bytes:
    """The keys by which `are_among` recognises these photos, one a line."""
    has_exact_digests = _has_exact_digests(store)
    keys = subset.split.summary(KEYS) if has_exact_digests else _keys(store, subset.split, has_exact_digests)
    file = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    for column in keys.take(subset.rows).columns:
        pyarrow.csv.write_csv(pa.table({"key": column}), file, options)
    return file.getvalue().to_pybytes()


def are_among(store: Store, subset: Subset, known: Set[str]) -> NDArray[np.bool_]:
    # Names may repeat, so they count only against a store whose digests are of the other kind.
    keys = _keys(store, subset.split, not _has_exact_digests(store)).take(subset.rows)
    return np.array([not known.isdisjoint(row.values()) for row in keys.to_pylist()], bool)


def _has_exact_digests(store: Store) -> bool:
    """A store without this count hashed its photos after shrinking them, and its JPEGs from a draft."""
    return store.manifest.shrunk_photos is not None


def _keys(store: Store, split: Split, kind: bool) -> pa.Table:
    keys = _stated_keys(split, kind)
    return (
        keys if _has_exact_digests(store) else keys.append_column("decoded", [_decoded_digests(store, split)])
    )


def _stated_keys(split: Split, kind: bool = True) -> pa.Table:
    names = [_hash(json.dumps([kind, *pair]).encode()) for pair in split.columns("name", "captions")]
    return pa.table({"digest": list(split.column("digest")), "name": names})


KEYS = Summary("keys", _stated_keys)


def _decoded_digests(store: Store, split: Split) -> list[str]:
    file = cache_folder() / "digests" / f"{store.fingerprint}-{split.name}.txt"
    with contextlib.suppress(OSError):
        return file.read_text().split()
    digests = [
        _hash(open_photo(image).tobytes()) if image.startswith(_JPEG_START) else digest
        for image, digest in split.columns("image", "digest")
    ]
    with contextlib.suppress(OSError):  # The cache only saves time.
        write_atomically(file, "\n".join(digests).encode())
    return digests


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
