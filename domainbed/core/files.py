"""Listing files, writing ones that survive a kill, and sharing a cache between jobs."""

import errno
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from domainbed.core.errors import UserError

_SECONDS_OF_SILENT_WAITING = 5
_PRIVATE, _OTHERS = 0o700, 0o077
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


def cache_folder() -> Path:
    """Closed to other users, because it holds the user's images. Its content then is too."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "domainbed"
    try:
        folder.mkdir(_PRIVATE, parents=True, exist_ok=True)
        if folder.stat().st_mode & _OTHERS:
            folder.chmod(_PRIVATE)
    except OSError as error:
        if os.access(folder, os.W_OK):  # otherwise nothing can be put there, and writers say so
            raise UserError(
                f"cannot make the cache {folder} private ({error.strerror}); "
                "set XDG_CACHE_HOME to a folder of your own"
            ) from error
    return folder


def short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@contextmanager
def naming_in_errors(path: Path) -> Iterator[None]:
    """The error of a full disk does not say which file was being written."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` once the block has written all of it.

    The scratch name is fixed, so that the next try reuses what a killed one left. The caller
    must therefore be the only writer: hold the folder's lock.
    """
    scratch = path.with_name(f".partial-{path.name}")
    try:
        with naming_in_errors(path):
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


@contextmanager
def taking_turns(folder: Path, job: str) -> Iterator[None]:
    """Let one process at a time build a cache folder. The others wait, and say why."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".building")
    try:
        lock.acquire(timeout=_SECONDS_OF_SILENT_WAITING)
    except Timeout:
        print(f"Waiting for another job that is {job}", flush=True)
        lock.acquire()
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
            raise
        remedy = "set XDG_CACHE_HOME to" if folder.is_relative_to(cache_folder()) else "choose"
        raise UserError(
            f"the file system of {folder} has no locks; {remedy} a folder on one that has"
        ) from error
    try:
        yield
    finally:
        lock.release()


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def visible_entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if is_visible(path.name))


def listing_digest(files: Sequence[str], root: Path) -> str:
    """Changes when any of the files does: ctime also shows one replaced by `cp -p`."""
    prefix = os.path.join(root, "") if root.parts else ""
    listing = [
        (file.removeprefix(prefix), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        for file, status in zip(files, map(os.stat, files), strict=True)
    ]
    return short_digest(repr(listing).encode())


def require_space(folder: Path, size: int, purpose: str) -> None:
    """Refuse at once, and not after an hour of writing."""
    if size > (free := shutil.disk_usage(folder).free):
        raise UserError(
            f"{purpose} needs {size / 1e9:.1f} GB in {folder}, which has {free / 1e9:.1f} GB free"
        )


def refuse_to_replace(output: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    if output.exists():
        if any(map(output.samefile, inputs)):
            raise UserError(f"{output} is an input; choose another --output")
        if not overwrite:
            raise UserError(f"{output} exists; choose another --output, or pass --overwrite")
