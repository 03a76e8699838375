"""From a command line to a configuration, and from a fault to one line."""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from domainbed.config import Config, Role, readers
from domainbed.config.base import FILE_FLAG, Flag
from domainbed.core.errors import UserError, as_user_errors

AnyConfig = TypeVar("AnyConfig", bound=Config)

_SECTIONS = {Role.PLACE: "files", Role.SPLIT: "data", Role.EXECUTION: "execution"}


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(f"python -m {command}", description=description)
        self._negative_number_matcher = re.compile(r"-\d")  # the domain -90% is not a flag

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\n")


def argument_type(read: Callable[[Any], Any]) -> Callable[[str], Any]:
    """One of `readers`, as argparse wants it."""

    def convert(text: str) -> Any:
        try:
            return read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def parse_config(
    kind: type[AnyConfig], command: str, description: str | None, argv: Sequence[str] | None
) -> AnyConfig:
    """A command has one flag for each field of its config."""
    parser = Parser(command, description)
    if kind.takes_a_file():
        text = "a YAML file with the values of any other flags; those on the command line win"
        parser.add_argument(f"--{FILE_FLAG}", metavar="FILE", help=text)
    sections = {role: parser.add_argument_group(title) for role, title in _SECTIONS.items()}
    for name, declared in kind.flags().items():
        section = next((own for role, own in sections.items() if role & declared.role), parser)
        spellings = kind.spellings(name)
        if not spellings[0].startswith("-"):
            parser.add_argument(name, help=declared.help, **declared.options)
            continue
        section.add_argument(*spellings, dest=name, help=declared.help, **_options(declared))
    return kind.from_values(vars(parser.parse_args(argv)))


def _options(declared: Flag) -> dict[str, Any]:
    options = declared.options | {"default": None, "required": False}  # the file may have it
    if declared.read is readers.switch:
        is_negatable = declared.default is None
        return options | {
            "action": argparse.BooleanOptionalAction if is_negatable else "store_true"
        }
    if options.get("nargs") == "+" or "action" in options:
        return options
    return options | {"type": argument_type(declared.read)}


def run_command(main: Callable[[], object]) -> None:
    """Report a fault that the user can fix in one line. Anything else keeps its traceback."""
    try:
        with as_user_errors():
            main()
    except KeyboardInterrupt:
        print("\nInterrupted. The same command resumes.", file=sys.stderr)
        sys.exit(130)
    except UserError as error:
        sys.exit(f"error: {' '.join(str(error).splitlines())}")
