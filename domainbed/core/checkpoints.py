"""Saving tensors so that a kill loses nothing, and loading them so that no code runs."""

import io
from pathlib import Path
from typing import Any

import torch

from domainbed.core.errors import UserError
from domainbed.core.files import replacing
from munit.checkpoints import read_tensors
from munit.errors import MunitError


def save_checkpoint(content: Any, path: Path) -> None:
    # Through memory, because torch's own writer reports a full disk as an internal error.
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with replacing(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def load_checkpoint(path: Path) -> Any:
    try:
        return read_tensors(path)
    except MunitError as error:
        raise UserError(str(error)) from error
