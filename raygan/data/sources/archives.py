"""Unpacking a zip or a tar, or streaming a tar. No name in an archive ever reaches the disk."""

import contextlib
import itertools
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import fsspec
from fsspec.implementations.local import LocalFileSystem

from raygan.data.records import File
from raygan.data.sources.listing import is_junk, limited, plain_name
from raygan.errors import RayganError

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
ARCHIVE_SUFFIXES = (".zip", *TAR_SUFFIXES)
# Photos hardly shrink, so an archive that grows more than this, and past the allowance, is no data set.
MAX_GROWTH, ALLOWANCE_BYTES = 100, 200_000_000
_ZIP_SAYS_UTF_8 = 0x800
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, RuntimeError)


class Member(NamedTuple):
    name: str
    size: int
    content: IO[bytes] | None  # It can be read until the next member is asked for. None for a hard link.


def stream_tar(archive: File) -> Iterator[Member]:
    """Reads it once from start to end, and writes nothing."""
    with damage_reported(archive), _stream(archive) as file, tarfile.open(fileobj=file, mode="r|*") as tar:
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # Python 3.13's `stream=True` does this.
            _refuse_swollen(archive.name, archive.size or file.tell(), member.offset_data + member.size)
            if (member.isfile() or member.islnk()) and not is_junk(name := plain_name(member.name)):
                yield Member(name, member.size, tar.extractfile(member) if member.isfile() else None)
        # `tarfile` takes a missing or damaged header for the end, which is marked by zeros.
        rest = iter(lambda: tar.fileobj.read(2**16), b"")
        if not (end := next(rest, b"")) or any(part.strip(b"\0") for part in itertools.chain([end], rest)):
            raise EOFError


def _stream(archive: File) -> Any:
    if not archive.path.startswith(("http://", "https://")):
        return archive.storage.open(archive.path)
    import aiohttp

    # One request, since a server need not serve ranges. By default it would have five minutes in all.
    patient = fsspec.filesystem("http", client_kwargs={"timeout": aiohttp.ClientTimeout(sock_read=300)})
    return patient.open(archive.path, block_size=0)


@contextlib.contextmanager
def damage_reported(archive: File) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = "needs a password" if "encrypted" in str(error) else "is damaged or cut short"
        raise RayganError(f"{archive.name} {cause}. Unpack it yourself, or fetch it again.") from error


def _refuse_swollen(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(MAX_GROWTH * packed, ALLOWANCE_BYTES):
        raise RayganError(f"{name} unpacks to over {MAX_GROWTH} times its size, which is the limit.")


def unpack(archive: File, scratch: Path) -> list[File]:
    """Its members become numbered files."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    path = Path(archive.path) if archive.is_local else folder / "archive"
    if not archive.is_local:
        archive.storage.get_file(archive.path, str(path))
    packed = path.stat().st_size
    free, unpacked, storage, numbers = shutil.disk_usage(folder).free, 0, LocalFileSystem(), itertools.count()

    def claim(size: int) -> None:
        nonlocal unpacked
        unpacked += size
        _refuse_swollen(archive.name, packed, unpacked)
        if unpacked > free:
            raise RayganError(
                f"{archive.name} does not fit in {scratch.parent}. Set RAYGAN_CACHE to a larger disk."
            )

    def written(name: str, content: IO[bytes]) -> File:
        target = folder / str(next(numbers))
        with content, target.open("wb") as file:
            shutil.copyfileobj(content, file)
            return File(name, storage, str(target), file.tell())

    members = _zip_members if archive.name.lower().endswith(".zip") else _tar_members
    with damage_reported(archive):
        return list(limited(itertools.starmap(written, members(path, claim)), archive.name))


def _zip_members(path: Path, claim: Callable[[int], None]) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(path) as archive:
        claim(sum(member.file_size for member in archive.infolist()))  # None gives more than it declares.
        for member in archive.infolist():
            name = member.filename
            if not member.flag_bits & _ZIP_SAYS_UTF_8:
                with contextlib.suppress(UnicodeError):  # macOS writes UTF-8 without saying so.
                    name = name.encode("cp437").decode()
            if not name.endswith(("/", "\\")) and not is_junk(plain_name(name)):
                yield plain_name(name), archive.open(member)


def _tar_members(path: Path, claim: Callable[[int], None]) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(path) as archive:
        for member in archive:
            claim(member.size)
            if (member.isfile() or member.islnk()) and not is_junk(plain_name(member.name)):
                with contextlib.suppress(KeyError):  # A hard link to something that is not in the archive.
                    if content := archive.extractfile(member):
                        claim(content.seek(0, 2) if member.islnk() else 0)
                        content.seek(0)
                        yield plain_name(member.name), content
