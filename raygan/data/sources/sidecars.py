"""Photos that each have a text file of the same name, with one caption a line."""

from collections import Counter
from collections.abc import Iterator
from posixpath import commonpath, dirname

from raygan.data.records import File, Item, Record, Skipped, Unread
from raygan.data.sources.listing import grouped, stem, tails
from raygan.data.sources.source import Source, split_of_folder
from raygan.errors import RayganError

SUFFIXES = (".txt", ".caption")
Pairs = dict[str, list[File]]  # For each photo's name, the caption files that could be its own.


def pair(source: Source) -> Pairs:
    """Beside the photos, or else in one folder that mirrors theirs."""
    photos, files = source.images.photos, source.texts.ending_in(*SUFFIXES)
    texts = grouped(files, lambda name: [stem(name)])

    def under(folder: str, photo_folder: str) -> Pairs:
        pairs = {}
        for photo in photos:
            name = folder + photo.name.removeprefix(photo_folder).lower()
            if found := texts.get(name) or texts.get(stem(name)):
                # Where names differ in case alone, each photo has the file that is spelt as it is.
                spelt = [file for file in found if stem(tails(file.name)[-1]) == stem(tails(photo.name)[-1])]
                pairs[photo.name] = spelt or found
        return pairs

    if (beside := under("", "")) or not photos:
        return beside
    top = f"{commonpath([dirname(photo.name).lstrip('/') for photo in photos])}/".removeprefix("/")
    wanted = {stem(photo.name.removeprefix(top)).lower() for photo in photos}
    votes = Counter(name.removesuffix(tail) for name in texts for tail in tails(name) if tail in wanted)
    if len(leaders := votes.most_common(2)) == 2 and leaders[0][1] == leaders[1][1]:
        raise RayganError(f"Both {leaders[0][0]} and {leaders[1][0]} hold captions. Give one to --captions.")
    return under(leaders[0][0], top) if leaders else {}


def read(source: Source, pairs: Pairs) -> Iterator[Item]:
    claims = Counter(file.name for files in pairs.values() for file in files)
    for photo in source.images.photos:
        files = pairs.get(photo.name, [])
        if len(files) != 1:
            yield Skipped(photo.name, "several caption files have its name" if files else "no caption file")
        elif claims[files[0].name] > 1:
            yield Skipped(
                photo.name, "another photo has the same name, so the caption file could be either's"
            )
        else:
            yield Unread(Record(photo.name, split_of_folder(photo.name), b"", []), photo, files[0])
