"""The file locks by which launchers, workers and `status` see each other."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from sweeps.errors import SweepError


@contextmanager
def locked(path: str | Path, seconds: float = -1) -> Iterator[None]:
    """Raises filelock's Timeout if another process has kept it for `seconds`."""
    lock = FileLock(path)
    try:
        lock.acquire(timeout=seconds)
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise SweepError(
            f"the file system of {Path(path).parent} has no working locks; put the sweep on "
            "another, or have it mounted with locks (`flock` on Lustre, no `nolock` on NFS)"
        ) from error
    try:
        yield
    finally:
        lock.release()


def is_held(path: str | Path) -> bool:
    """It needs no right to write, and two processes that look at once do not see each other."""
    if not os.path.exists(path):
        return False
    try:
        import fcntl

        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False
    except (ImportError, OSError):  # there is no flock here, so filelock locks in another way
        return _cannot_be_taken(path)
    return False


def _cannot_be_taken(path: str | Path) -> bool:
    try:
        with locked(path, seconds=0):
            return False
    except Timeout:
        return True
