"""Runs several commands in one process, so that a test pays for torchrun's start only once.

In float64, so that rounding cannot hide a real difference between one process and several.
"""

import importlib
import json
import sys
from contextlib import contextmanager
from unittest.mock import patch

import torch

from domainbed.core.errors import UserError
from domainbed.datasets import wilds_package
from domainbed.engine.runtime import Runtime


@contextmanager
def default_dtype(dtype):
    original = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(original)


def run_commands(commands):
    in_float32 = default_dtype(torch.float32)(wilds_package.evaluate)  # wilds knows no other
    with (
        default_dtype(torch.float64),
        patch.object(wilds_package, "evaluate", in_float32),
        patch.object(Runtime, "inference_batch_size", return_value=4),  # so that splits are uneven
    ):
        for module, argv in commands:
            try:
                importlib.import_module(module).main(argv)
            except UserError as error:
                print(f"Refused: {error}")


if __name__ == "__main__":
    run_commands(json.loads(sys.argv[1]))
