"""Which photos a run trained on. It keeps a list, since its store may be removed or prepared again."""

from collections.abc import Collection

from raygan.data.photo_keys import keys_of
from raygan.data.store import STORE, Store
from raygan.files import locate, read_whole, write_atomically
from raygan.inference.model_folder import is_ready_model
from raygan.training.run import RUN, Run

_LIST = "trained-photos.txt"


def intact_store(run: Run) -> Store | None:
    """The run's store, unless it is gone or holds other photos or splits."""
    for place in map(locate, (run.own_store(), run.record.data.store)):
        if STORE.is_in(place) and (store := Store(place)).fingerprint == run.record.data.fingerprint:
            return store
    return None


def record_trained_photos(run: Run) -> None:
    if not (run.folder / _LIST).is_file() and (lines := _list_of(run)):
        write_atomically(run.folder / _LIST, lines)


def trained_photos(run: Run, at_hand: Store | None = None) -> set[str] | None:
    """With those of the run that it started from. None if it has neither its list nor its store.

    A store `at_hand` may be the run's own, in another place.
    """
    lines = _list_of(run, at_hand)
    return None if lines is None else set(lines.decode().split())


def _list_of(run: Run, at_hand: Store | None = None, visited: Collection[str] = ()) -> bytes | None:
    if (run.folder / _LIST).is_file():
        return read_whole(run.folder / _LIST)
    is_own = at_hand and at_hand.fingerprint == run.record.data.fingerprint
    store = at_hand if is_own else intact_store(run)
    if store is None:
        return None
    lines = keys_of(store, run.subsets(store)[0])
    source = run.settings.pretrained.model or run.settings.pretrained.encoders
    for folder in (locate(source), locate(source).parent) if source and not is_ready_model(source) else ():
        if RUN.is_in(folder) and str(folder) not in visited:
            return lines + (_list_of(Run.open(folder), at_hand, [*visited, str(folder)]) or b"")
    return lines
