"""DomainBed's out.txt and err.txt."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import IO, Any, TextIO

from domainbed.core.distributed import world


class Tee:
    def __init__(self, stream: TextIO, copy: IO[str]) -> None:
        self._stream, self._copy = stream, copy

    def write(self, text: str) -> int:
        if not self._copy.closed:  # a library's logger may keep this stream after the run
            self._copy.write(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def transcript(folder: Path) -> Iterator[None]:
    if not world().is_leader:
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    with (
        (folder / "out.txt").open("a", 1, "utf-8", "backslashreplace") as out,
        (folder / "err.txt").open("a", 1, "utf-8", "backslashreplace") as err,
        redirect_stdout(Tee(sys.stdout, out)),
        redirect_stderr(Tee(sys.stderr, err)),
    ):
        try:
            yield
        except Exception as error:
            err.writelines(traceback.format_exception_only(error))
            raise
