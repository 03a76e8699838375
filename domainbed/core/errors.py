"""Faults that the user can fix. Commands print them as one line, without a traceback."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from sweeps.errors import SweepError

_OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|_ALLOC_FAILED")


class UserError(Exception):
    """The message is one line that names the cause."""


class UnknownNameError(UserError, NotImplementedError):
    """DomainBed's look-ups raise NotImplementedError, and its users catch that."""


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


@contextmanager
def as_user_errors() -> Iterator[None]:
    """Raise UserError for all that the user can fix. Anything else keeps its traceback."""
    try:
        yield
    except UserError:
        raise
    except (SweepError, OSError) as error:
        raise UserError(str(error)) from error
    except Exception as error:
        # torch reports this in several types, by device and library.
        if is_out_of_memory(error):
            raise UserError("out of memory; lower batch_size, or use a smaller network") from error
        # Told by its module, because importing it would import torch.
        if type(error).__module__ == "munit.errors":
            raise UserError(str(error)) from error
        raise
