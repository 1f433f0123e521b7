"""Finding, for every English word, the training word that CLIP's text encoder places nearest to it."""

import collections
import functools
import hashlib
import importlib.resources
import itertools
from collections.abc import Callable, Collection, Sequence

import torch
import torch.nn.functional as F
from safetensors.torch import load, save
from torch import Tensor

from raygan.data.colour_words import COLOURS
from raygan.data.tokenizers import ClipTokenizer
from raygan.devices import has_native_bfloat16
from raygan.files import cache_folder, read_whole, write_atomically
from raygan.networks.clip import ClipTextConfig, TextTower
from raygan.networks.oklab import to_oklab
from raygan.networks.pretrained import load_pretrained
from raygan.settings import PretrainedSettings

LEAST_ENGLISH = 0.8  # Captions with fewer English words are in another language, and get no synonyms.
# A training word is too rare to be learned well if it is under both of these counts.
RARE_COUNT, RARE_SHARE_OF_CAPTIONS = 50, 0.001
LEAST_COSINE = 0.25
COUNT_WEIGHT = 0.025  # On a word's log count, added to the cosine: "red" is learned better than "maroon".
_BATCH_WORDS = 256


def english_words() -> list[str]:
    """SymSpell's 82,000, commonest first."""
    file = importlib.resources.files("symspellpy") / "frequency_dictionary_en_82_765.txt"
    return [word for word in file.read_text("utf-8-sig").split()[::2] if word.isalpha()]


def find_synonyms(
    counts: collections.Counter[str],
    captions: float,
    learned: Collection[str],
    sources: PretrainedSettings,
    say: Callable[[str], object],
) -> dict[str, str]:
    """`counts` are the training words', in that many `captions`.

    `learned` are words that a starting model knows well. They keep their meaning.
    """
    english = english_words()
    if sum(counts[word] for word in english) < LEAST_ENGLISH * counts.total():
        return {}
    tower = TextTower(ClipTextConfig())
    load_pretrained(tower, sources)
    if has_native_bfloat16(torch.device("cpu")):
        tower.bfloat16()
    others = sorted({*counts, *COLOURS} - set(english))
    vectors = torch.cat([_cached_vectors(tower, english, say), word_vectors(tower, others)])
    return nearest_words(
        [*english, *others], vectors, counts, min(RARE_COUNT, RARE_SHARE_OF_CAPTIONS * captions), learned
    )


def nearest_words(
    words: Sequence[str],
    vectors: Tensor,
    counts: collections.Counter[str],
    rare: float,
    learned: Collection[str],
) -> dict[str, str]:
    """Groups the words under the common training words, which are those counted at least `rare` times."""
    common = [word for word, count in counts.most_common() if count >= rare]
    rows = {word: row for row, word in enumerate(words)}
    vectors = _partly_whitened(vectors)
    targets = vectors[[rows[word] for word in common]]
    bonus = COUNT_WEIGHT * torch.tensor([counts[word] for word in common]).log()
    choices = torch.cat([(part @ targets.T + bonus).argmax(1) for part in vectors.split(_BATCH_WORDS)])
    cosines = (vectors * targets[choices]).sum(1)
    colours = [word for word in common if word in COLOURS]
    groups: dict[str, list[str]] = {word: [] for word in [*common, ""]}
    for word, choice, cosine in zip(words, choices.tolist(), cosines.tolist(), strict=True):
        if word in groups or word in learned:
            continue
        is_near = cosine >= LEAST_COSINE
        # CLIP takes some colours' names for other things, such as "buff" and "sienna".
        if word in COLOURS and colours and not (is_near and common[choice] in COLOURS):
            groups[min(colours, key=functools.partial(_colour_distance, word))].append(word)
        elif is_near:
            groups[common[choice]].append(word)
        elif word not in counts:
            groups[""].append(word)
    return {known: " ".join(group) for known, group in groups.items()}


def _colour_distance(first: str, second: str) -> float:
    """In Oklab, where hue counts for more than lightness, as it does in naming a colour."""
    one, other = to_oklab(torch.tensor([COLOURS[first], COLOURS[second]])[..., None] / 127.5 - 1)[..., 0]
    return float(((one - other) * torch.tensor([1, 2, 2])).norm())


@torch.no_grad()
def word_vectors(tower: TextTower, words: Sequence[str]) -> Tensor:
    """CLIP's vector for each word alone. Words of one length in tokens share a batch."""
    tokenizer = ClipTokenizer([])
    ids = [
        [tokenizer.START, *(token - 1 for token in tokenizer.encode(word)), tokenizer.END] for word in words
    ]
    vectors = torch.empty(len(words), ClipTextConfig().clip_features)
    by_length = sorted(range(len(words)), key=lambda row: len(ids[row]))
    for _, group in itertools.groupby(by_length, lambda row: len(ids[row])):
        for rows in torch.tensor(list(group)).split(_BATCH_WORDS):
            vectors[rows] = tower(torch.tensor([ids[row] for row in rows.tolist()]))[:, -1].float()
    return vectors


def _cached_vectors(tower: TextTower, words: Sequence[str], say: Callable[[str], object]) -> Tensor:
    identity = save({"projection": tower.network.text_projection.contiguous()}) + " ".join(words).encode()
    file = cache_folder() / "words" / f"{hashlib.sha256(identity).hexdigest()[:16]}.safetensors"
    if not file.exists():
        say(f"Encoding {len(words):,} English words with CLIP. This is done once, and takes some minutes.")
        write_atomically(file, save({"vectors": word_vectors(tower, words).half()}))
    return load(read_whole(file))["vectors"].float()


def _partly_whitened(vectors: Tensor) -> Tensor:
    """A few directions dominate CLIP's space, and would make every word look like "and" or "this"."""
    centred = vectors - vectors.mean(0)
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(centred))
    return F.normalize(centred @ (axes / variances.clamp(min=1e-4) ** 0.25), dim=1)
