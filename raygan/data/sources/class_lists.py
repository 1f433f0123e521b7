"""The split by class that ships with Reed and others' captions for CUB and Oxford-102."""

from raygan.data.sources.listing import Listing
from raygan.errors import RayganError

# The papers train on the validation classes too.
LISTS = {"trainclasses.txt": "train", "valclasses.txt": "train", "testclasses.txt": "test"}


def splits_by_class(texts: Listing) -> dict[str, str] | None:
    """By the class's name in lower case. None if there are no lists at all."""
    files = {name: texts.named(name) for name in LISTS}
    if not any(files.values()):
        return None
    splits: dict[str, str] = {}
    for name, file in files.items():
        if file is None:
            raise RayganError(f"There is no {name} beside the other lists. It ships with the captions.")
        labels = [word.lower() for line in file.lines() for word in line.split()]
        if not labels and name != "valclasses.txt":
            raise RayganError(f"{file.name} names no class. It must have one a line.")
        for label in labels:
            if splits.setdefault(label, LISTS[name]) != LISTS[name]:
                raise RayganError(
                    f"{file.name} lists {label}, which is a training class too. Keep it in one list."
                )
    return splits
