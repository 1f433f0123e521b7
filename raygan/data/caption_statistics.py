"""What a new run needs to know of its training captions."""

import functools
import itertools
from collections import Counter

import numpy as np

from raygan.data.subsets import Subset
from raygan.data.summaries import CAPTION_SAMPLE, WORD_COUNTS
from raygan.data.tokenizers import count_words
from raygan.settings import DataSettings


class CaptionStatistics:
    """`sample` has all the captions of a small set. A large set's words are counted in its store."""

    def __init__(self, training: Subset, settings: DataSettings) -> None:
        self._split, stored = training.split, training.split.summary(CAPTION_SAMPLE)
        self._fraction = len(stored) / len(self._split)
        # Holding out single photos leaves every shared word in training. These ways do not.
        if self._fraction < 1 and (settings.hold_out == "classes" or settings.max_photos):
            self.sample, self._fraction = list(training.captions()), 1
        else:
            own = stored["captions"].filter(np.isin(stored["row"].to_numpy(), training.rows))
            self.sample = list(itertools.chain.from_iterable(own.to_pylist()))

    @property
    def estimated_captions(self) -> float:
        return len(self.sample) / self._fraction

    @functools.cached_property
    def word_counts(self) -> Counter[str]:
        if self._fraction == 1:
            return count_words(self.sample)
        stored = self._split.summary(WORD_COUNTS)
        return Counter(dict(zip(stored["word"].to_pylist(), stored["count"].to_pylist(), strict=True)))
