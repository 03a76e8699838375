"""Fetching files, so that an interrupted transfer goes on from where it stopped."""

import hashlib
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from domainbed.core.errors import UserError
from domainbed.core.files import require_space
from domainbed.core.progress import progress_bar

_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 2**20
_RANGE_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_IMPLEMENTED)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Link(NamedTuple):
    url: str
    name: str
    sha256: str | None = None
    expected_bytes: int = 0  # about, for a server that does not say

    def fetch(self, folder: Path) -> list[Path]:
        path, partial = folder / self.name, folder / f"{self.name}.part"
        if not path.exists():
            try:
                self._append_the_rest(partial)
            except (OSError, HTTPException) as error:
                raise UserError(f"cannot download {self.url}: {error}") from error
            if self.sha256 and self.sha256 != _digest(partial):
                partial.unlink()
                raise UserError(f"{self.url} gave a file with the wrong checksum")
            partial.replace(path)
        return [path]

    def _append_the_rest(self, partial: Path) -> None:
        have = partial.stat().st_size if partial.exists() else 0
        request = Request(self.url, headers={"Range": f"bytes={have}-"} if have else {})
        try:
            response = urlopen(request, timeout=_TIMEOUT_SECONDS)
        except HTTPError as error:
            if have and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return  # nothing is left
            if not have or error.code not in _RANGE_REFUSALS:
                raise
            response = urlopen(self.url, timeout=_TIMEOUT_SECONDS)
        with response:
            if response.headers.get_content_type() == "text/html":
                raise HTTPException("it is a web page: the file has moved, or is over its quota")
            if response.status != HTTPStatus.PARTIAL_CONTENT:
                partial.unlink(missing_ok=True)
                have = 0
            total = have + response.length if response.length else self.expected_bytes
            require_space(partial.parent, total - have, self.name)
            with (
                partial.open("ab") as file,
                progress_bar(
                    self.name, initial=have, total=total or None, unit="B", unit_scale=True
                ) as bar,
            ):
                while chunk := response.read(_CHUNK_BYTES):
                    bar.update(file.write(chunk))
            if response.length:
                raise HTTPException("the connection closed early; the same command resumes")


class HubTables(NamedTuple):
    """A Hugging Face dataset's parquet files."""

    repository: str
    revision: str

    def fetch(self, folder: Path) -> list[Path]:
        from huggingface_hub import snapshot_download

        try:
            snapshot_download(
                self.repository,
                repo_type="dataset",
                revision=self.revision,
                allow_patterns="*.parquet",
                local_dir=folder / "tables",
            )
        except Exception as error:  # its HTTP library's errors share no base with its own
            raise UserError(f"cannot download {self.repository}: {error}") from error
        return sorted((folder / "tables").rglob("*.parquet"))
