"""Making the splits that a source lacks."""

from collections.abc import Sequence

FEWEST_TO_SPLIT = 10  # Different photos.
SHARE, FEWEST = 0.1, 2
MOST = {"test": 5000, "validation": 1024}


def settle_splits(given: Sequence[str | None], digests: Sequence[str]) -> list[str]:
    """Each photo's split. Copies of one photo stay together, and the order of the source plays no part."""
    present = set(given)
    missing = [] if "test" in present else [split for split in MOST if split not in present]
    held_out = {digest: split for digest, split in zip(digests, given, strict=True) if split in MOST}
    pool = sorted(set(digests) - held_out.keys())
    made: dict[str, str] = {}
    for split in missing if len(pool) >= FEWEST_TO_SPLIT else ():
        count = min(max(int(len(pool) * SHARE), FEWEST), MOST[split])
        made |= dict.fromkeys(pool[len(made) : len(made) + count], split)
    return [
        made.get(digest) or split or held_out.get(digest) or "train"
        for digest, split in zip(digests, given, strict=True)
    ]
