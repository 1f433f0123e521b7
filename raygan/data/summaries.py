"""What starting a run must know of a whole split. docs/formats.md describes each table."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable

import numpy as np
import pyarrow as pa

from raygan.data.split import Split, Summary
from raygan.data.splitting import concepts, spare_photos
from raygan.data.tokenizers import count_words
from raygan.settings import MOST_VOCABULARY

SAMPLE_PHOTOS = 16_384


def _groups(split: Split) -> pa.Table:
    """If a photo has no label, or all have the same, its copies form its class."""
    labels, digests = zip(*split.columns("label", "digest"), strict=True)
    has_classes = len(set(labels)) > 1
    pairs = zip(labels, digests, strict=True)
    keys = ((label,) if has_classes and label is not None else digest for label, digest in pairs)
    return pa.table({"class": _numbered(keys), "photo": _numbered(digests)})


def _numbered(keys: Iterable[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _hold_out(split: Split) -> pa.Table:
    rows = split.columns("digest", "label", "captions")
    spare = spare_photos((digest, concepts(label, captions)) for digest, label, captions in rows)
    ranks = {digest: rank for rank, digest in enumerate(spare)}
    return pa.table({"rank": [ranks.get(digest, len(split)) for digest in split.column("digest")]})


def _caption_sample(split: Split) -> pa.Table:
    is_chosen = np.random.default_rng(0).permutation(len(split)) < SAMPLE_PHOTOS
    captions = list(itertools.compress(split.column("captions"), is_chosen))
    return pa.table({"row": np.flatnonzero(is_chosen), "captions": captions})


def _word_counts(split: Split) -> pa.Table:
    """With one word more than any vocabulary, whose count tells where that is cut."""
    counts: Counter[str] = count_words(itertools.chain.from_iterable(split.column("captions")))
    common = dict(counts.most_common(MOST_VOCABULARY + 1))
    return pa.table({"word": pa.array(common, pa.string()), "count": pa.array(common.values(), pa.int64())})


GROUPS = Summary("groups", _groups)
HOLD_OUT = Summary("hold-out", _hold_out)
CAPTION_SAMPLE = Summary("captions", _caption_sample)
WORD_COUNTS = Summary("words", _word_counts)
