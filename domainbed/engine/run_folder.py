"""A run's folder: whose it is, its records, and the checkpoint that it resumes from."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from domainbed.core.checkpoints import load_checkpoint, save_checkpoint
from domainbed.core.distributed import leader_only
from domainbed.core.errors import UserError
from domainbed.core.files import write_json, write_text

Identity = dict[str, Any]
Entries = list[dict[str, Any]]

RUN_FORMAT = 2
_NOT_COMPARED = ("format", "given")
_SECONDS_FOR_A_LOOK = 1  # a sweep's `status` holds the lock for a moment
_RESULT_PATTERNS = (
    "results.jsonl",
    "done",
    "summary.json",
    "checkpoint.pt",
    "model*.pkl",
    "model.pt",
    "config.yaml",
    "attempt-*",
)


def stored_identity(folder: Path) -> Identity | None:
    """What `run.json` holds, or None if the folder has no results to keep."""
    if not any(any(folder.glob(pattern)) for pattern in _RESULT_PATTERNS):
        return None
    try:
        stored = json.loads((folder / "run.json").read_bytes())
        version = stored["format"]
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        raise UserError(f"{folder} holds other results; choose another folder") from None
    if version > RUN_FORMAT:
        raise UserError(f"{folder} is from a newer version of this package")
    return stored


class RunFolder:
    """`identity` is all that decides the results. A folder only ever serves one."""

    def __init__(
        self,
        path: Path,
        identity: Identity,
        read_stored: Callable[[Path], Identity | None] = stored_identity,
    ) -> None:
        self.path, self._read_stored = path, read_stored
        self._identity = json.loads(json.dumps({"format": RUN_FORMAT, **identity}))
        self._results = path / "results.jsonl"
        self._checkpoint = path / "checkpoint.pt"
        self._no_graphs = path / "no_graphs.txt"

    @contextmanager
    def claimed(self) -> Iterator["RunFolder"]:
        with ExitStack() as locks:
            self._claim(locks)
            yield self

    @leader_only
    def _claim(self, locks: ExitStack) -> None:
        self.refuse_other_results()  # before the lock file is made, so as to leave no trace
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            locks.enter_context(FileLock(self.path / ".lock").acquire(timeout=_SECONDS_FOR_A_LOOK))
        except Timeout:
            raise UserError(f"another run is using {self.path}") from None
        self.refuse_other_results()
        if stored_identity(self.path) is None:
            self.write_identity()

    def write_identity(self) -> None:
        write_json(self.path / "run.json", self._identity)

    def refuse_other_results(self) -> None:
        if (stored := self._read_stored(self.path)) is None:
            return
        stored = stored | {key: self._identity.get(key) for key in _NOT_COMPARED}
        if difference := next(_differences(stored, self._identity), None):
            raise UserError(
                f"{self.path} holds another configuration ({difference}); choose another folder"
            )

    @leader_only
    def is_done(self) -> bool:
        return (self.path / "done").exists()

    @leader_only
    def rewind_to_checkpoint(self) -> tuple[Entries, dict[str, Any], Entries]:
        """The last checkpoint's records, state and attempts. Later records are cut off."""
        if not self._checkpoint.exists():
            self._results.unlink(missing_ok=True)
            return [], {}, []
        try:
            checkpoint = load_checkpoint(self._checkpoint)
        except UserError as error:
            raise UserError(f"{error}; delete it to start the run again") from error
        lines = self._results.read_bytes().splitlines(keepends=True)[: checkpoint["records"]]
        if sum(line.endswith(b"\n") for line in lines) < checkpoint["records"]:
            raise UserError(f"{self._results} lacks records; delete checkpoint.pt to start again")
        os.truncate(self._results, sum(map(len, lines)))
        records = [json.loads(line) for line in lines]
        return records, checkpoint["state"], checkpoint.get("execution", [])

    @leader_only
    def add_checkpoint(self, records: Entries, state: dict[str, Any], attempts: Entries) -> None:
        """Append the newest record, then save: a checkpoint never runs ahead of the records."""
        with self._results.open("a", encoding="utf-8") as results:
            results.write(json.dumps(records[-1], sort_keys=True) + "\n")
            results.flush()
            os.fsync(results.fileno())
        checkpoint = {"records": len(records), "state": state, "execution": attempts}
        save_checkpoint(checkpoint, self._checkpoint)

    def note_failed_capture(self, reason: str) -> None:
        write_text(self._no_graphs, f"{reason}\n")

    def failed_capture(self) -> str | None:
        """Why an earlier attempt could not capture a CUDA graph, if it could not."""
        if not self._no_graphs.exists():
            return None
        return self._no_graphs.read_text("utf-8", "replace").strip()

    @leader_only
    def mark_done(self, summary: dict[str, Any], keep_checkpoint: bool = False) -> None:
        write_json(self.path / "summary.json", summary)
        write_text(self.path / "done", "done")
        if not keep_checkpoint:
            self._checkpoint.unlink(missing_ok=True)

    @leader_only
    def reopen(self) -> None:
        """Let a run go on past the end that it had."""
        if self.is_done() and not self._checkpoint.exists():
            raise UserError(
                f"{self.path} has kept no checkpoint.pt to take more steps from; choose another "
                "folder"
            )
        (self.path / "done").unlink(missing_ok=True)
        self.write_identity()

    @leader_only
    def read_summary(self) -> dict[str, Any]:
        try:
            return json.loads((self.path / "summary.json").read_bytes())
        except ValueError:
            raise UserError(f"{self.path / 'summary.json'} is damaged") from None


def _differences(stored: dict[str, Any], wanted: dict[str, Any]) -> Iterator[str]:
    for key in wanted | stored:
        there, here = stored.get(key), wanted.get(key)
        if isinstance(there, dict) and isinstance(here, dict):
            yield from _differences(there, here)
        elif there != here:
            yield f"{key} is {there!r} there and {here!r} here"
