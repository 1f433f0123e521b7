"""Models in Hugging Face repositories: `hf://OWNER/NAME`, with an optional `@REVISION` and folder."""

import contextlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from raygan.errors import RayganError

HUB_PREFIX = "hf://"
_BUCKETS = f"{HUB_PREFIX}buckets/"  # These are storage like any other, and have no revisions.


def is_on_hub(location: object) -> bool:
    return str(location).startswith(HUB_PREFIX) and not str(location).startswith(_BUCKETS)


def download(url: str, choices: Iterable[tuple[str, str, str]]) -> Path:
    """The URL's folder in Hugging Face's cache, with the first choice of files that the repository has.

    A choice names a JSON file, its weights and a README that may be absent. They come from one commit.
    """
    from huggingface_hub import errors, hf_hub_download, parse_hf_uri

    def fetch(name: PurePosixPath, revision: str | None) -> Path:
        return Path(hf_hub_download(uri.id, str(name), repo_type=uri.type, revision=revision))

    try:
        uri = parse_hf_uri(url.rstrip("/"))
        folder, missing = PurePosixPath(uri.path_in_repo), None
        for document, weights, readme in choices:
            try:
                snapshot = fetch(folder / document, uri.revision).parents[len((folder / document).parts) - 1]
                fetch(folder / weights, snapshot.name)
            except errors.EntryNotFoundError as error:  # Offline, a later choice may be in the cache.
                missing = error
                continue
            with contextlib.suppress(errors.EntryNotFoundError):
                fetch(folder / readme, snapshot.name)
            return snapshot / folder
    except errors.HfUriError as error:
        raise RayganError(f"{url} names no repository. Write hf://OWNER/NAME[@REVISION][/FOLDER].") from error
    except errors.RevisionNotFoundError as error:
        raise RayganError(f"{url} names a branch, tag or commit that the repository lacks.") from error
    except errors.RepositoryNotFoundError as error:
        raise RayganError(
            f"{url} does not exist, or is private or gated. Check its name, or sign in with `hf auth login`."
        ) from error
    except errors.HfHubHTTPError as error:
        raise RayganError(f"Cannot download {url}: the Hub answered {error.response.status_code}.") from error
    if isinstance(missing, errors.LocalEntryNotFoundError):
        raise RayganError(
            f"{url} is not in Hugging Face's cache, and the Hub cannot be reached or refuses."
        ) from missing
    raise RayganError(
        f"{url} holds no model. Upload a model folder, with its JSON and its weights."
    ) from missing
