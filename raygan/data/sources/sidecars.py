"""Photos that each have a file of the same name: text with one caption a line, or JSON."""

from collections import Counter
from collections.abc import Iterator
from posixpath import commonpath, dirname

from raygan.data.cleaning import in_threads
from raygan.data.records import MAX_CAPTION_FILE_BYTES, File, Item, Record, Skipped, Unread
from raygan.data.sources.cells import Row
from raygan.data.sources.classes import ClassFolders
from raygan.data.sources.listing import grouped, stem, tails
from raygan.data.sources.samples import Sample, SampleReader, text_field, unreadable
from raygan.data.sources.source import Source
from raygan.data.sources.split_names import split_of_folder
from raygan.errors import RayganError

SUFFIXES = (".txt", ".caption")
Pairs = dict[str, list[File]]  # For each photo's name, the caption files that could be its own.


def pair(source: Source, suffixes: tuple[str, ...] = SUFFIXES) -> Pairs:
    """Beside the photos, or else in one folder that mirrors theirs."""
    photos, files = source.images.photos, source.texts.ending_in(*suffixes)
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

    if not (photos and files):
        return {}
    if beside := under("", ""):
        return beside
    top = f"{commonpath([dirname(photo.name).lstrip('/') for photo in photos])}/".removeprefix("/")
    wanted = {stem(photo.name.removeprefix(top)).lower() for photo in photos}
    votes = Counter(name.removesuffix(tail) for name in texts for tail in tails(name) if tail in wanted)
    if len(leaders := votes.most_common(2)) == 2 and leaders[0][1] == leaders[1][1]:
        raise RayganError(f"Both {leaders[0][0]} and {leaders[1][0]} hold captions. Give one to --captions.")
    return under(leaders[0][0], top) if leaders else {}


def pair_json(source: Source) -> Pairs:
    try:
        return pair(source, (".json",))
    except RayganError:  # Several folders of them hold annotations, such as boxes and poses.
        return {}


def read(source: Source, texts: Pairs, objects: Pairs) -> Iterator[Item] | None:
    """Text files hold the captions if there are any. JSON files beside them may still give the split."""
    if objects:
        reader = SampleReader(_samples(source, texts, objects), "the JSON files", source, "image")
        if texts and not source.hints.label_column:
            reader.roles = reader.roles._replace(label=None)
        roles = reader.roles
        if roles.captions or (source.hints.writes_captions and (roles.split or roles.label)):
            source.say(f"Reading the files of each photo's name: {str(roles).partition('; ')[2]}.")
            return reader.items()
    if not texts:
        return None
    source.say("Reading each photo's captions from the text file of its name.")
    return _items(source, texts)


def _items(source: Source, pairs: Pairs) -> Iterator[Unread | Skipped]:
    claims = Counter(file.name for files in pairs.values() for file in files)
    classes = ClassFolders(source) if source.hints.writes_captions else None
    for photo in source.images.photos:
        files = pairs.get(photo.name, [])
        record = Record(
            photo.name, split_of_folder(photo.name), b"", [], classes.label_of(photo) if classes else None
        )
        if not files:
            yield Unread(record, photo) if classes else Skipped(photo.name, "no caption file")
        elif len(files) > 1:
            yield Skipped(photo.name, "several caption files have its name")
        elif claims[files[0].name] > 1:
            yield Skipped(
                photo.name, "another photo has the same name, so the caption file could be either's"
            )
        else:
            yield Unread(record, photo, files[0])


def _samples(source: Source, texts: Pairs, objects: Pairs) -> Iterator[Sample | Skipped]:
    def sample(item: Item) -> Sample | Skipped:
        if isinstance(item, Skipped):
            return item
        assert isinstance(item, Unread)
        name, row = item.record.name, Row()
        files = {"txt": item.captions if texts else None, "json": next(iter(objects.get(name, [])), None)}
        for field, file in files.items():
            if file and file.size > MAX_CAPTION_FILE_BYTES:
                if texts and field == "json":  # Such as LabelMe's, which holds the photo again.
                    continue
                return Skipped(
                    name, f"the caption file is over the limit of {MAX_CAPTION_FILE_BYTES:,} bytes"
                )
            try:
                row |= text_field(field, file.read(), file.name) if file else {}
            except RayganError as error:
                return Skipped(name, unreadable(error))
        return Sample(name, row, item.record.split, item.photo, item.record.label)

    return in_threads(sample, _items(source, texts or objects))
