"""The flags and the error handling that commands share."""

import argparse
import re
import sys
from collections.abc import Callable
from typing import NoReturn

from domainbed.core import catalog
from domainbed.core.errors import UserError
from sweeps.errors import SweepError

_OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|_ALLOC_FAILED")


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(f"python -m {command}", description=description)
        self._negative_number_matcher = re.compile(r"-\d")  # the domain -90% is not a flag

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\n")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def fraction(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a fraction from 0 to below 1, not {text!r}")
    return float(text)


def add_data_flags(parser: Parser) -> None:
    add = parser.add_argument_group("data").add_argument
    add("--data_dir", help="the folder that holds the dataset, or a Manifest's file")
    add(
        "--dataset",
        help=f"{', '.join(catalog.DOMAINS)}, or package.module:Class. The last three named are for "
        "your own data (default: the embedded ColoredDigits or PelvicPhantom; with --data_dir, "
        "RotatedMNIST or Volumes)",
    )
    add(
        "--test_envs",
        nargs="+",
        metavar="DOMAIN",
        help="held-out domains, by index or name (default: 0; 2 for the embedded task)",
    )
    add("--trial_seed", type=int, default=0, help="seeds the splits, digit domains and translator")
    add(
        "--holdout_fraction",
        type=fraction,
        default=0.2,
        help="the share of each domain in its out-split (default: %(default)s)",
    )


def add_runtime_flags(parser: Parser) -> argparse._ArgumentGroup:
    add = (group := parser.add_argument_group("execution")).add_argument
    add("--eager", action="store_true", help="plain float32: no bf16, fusing, graphs or compiling")
    add("--deterministic", action="store_true", help="repeat bit for bit on a GPU too (slower)")
    return group


def add_npy_spacing_flag(parser: Parser, default: str) -> None:
    parser.add_argument(
        "--npy_spacing",
        type=float,
        nargs="+",
        metavar="MM",
        help=f"for .npy scans, the spacing along each array axis (default: {default})",
    )


def add_collection_flags(parser: Parser) -> None:
    parser.add_argument("--input_dir", required=True, help="a folder with runs anywhere below it")
    parser.add_argument(
        "--split_by",
        nargs="+",
        default=[],
        metavar="NAME",
        help="give each value of these hyperparameters its own row, and do not choose among them",
    )


def run_command(main: Callable[[], object]) -> None:
    """Report a fault that the user can fix in one line. Anything else keeps its traceback."""
    try:
        main()
    except KeyboardInterrupt:
        print("\nInterrupted. The same command resumes.", file=sys.stderr)
        sys.exit(130)
    except (UserError, SweepError, OSError) as error:
        _refuse(error)
    except Exception as error:
        from munit import MunitError

        # torch reports this in several types, by device and library.
        if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
            sys.exit("error: out of memory; lower batch_size, or use a smaller network")
        if not isinstance(error, MunitError):
            raise
        _refuse(error)


def _refuse(error: Exception) -> NoReturn:
    sys.exit(f"error: {' '.join(str(error).splitlines())}")
