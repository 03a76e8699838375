"""What a function does and uses. Its source would not say: a file can change after its import."""

import dis
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from types import CodeType, FunctionType
from typing import Any

_READS_A_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME")
_READS_AN_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")


def _steps(code: CodeType) -> list[dis.Instruction]:
    """Without those that only the layout of the lines has caused."""
    return [own for own in dis.get_instructions(code) if own.opname not in ("NOP", "EXTENDED_ARG")]


def instructions(code: CodeType) -> list[tuple[str, Any]]:
    """Each with its operand. That of a nested function is its code."""
    steps = _steps(code)
    offsets = [step.offset for step in steps]

    def operand(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasconst:
            return code.co_consts[step.arg or 0]
        return bisect_left(offsets, step.argval) if step.opcode in dis.hasjrel else step.argval

    return [(step.opname, operand(step)) for step in steps]


def enclosed_values(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has not been assigned yet
            values[name] = cell.cell_contents
    return values


def outer_values(function: FunctionType) -> Iterator[tuple[Any, list[str]]]:
    """Each use of a global or enclosed value, with the chain of attributes that it reads there."""
    scopes = dict.fromkeys(_READS_A_GLOBAL, function.__globals__)
    scopes["LOAD_DEREF"] = enclosed_values(function)
    for steps in map(_steps, with_nested(function.__code__)):
        for position, step in enumerate(steps):
            if step.opname in scopes and step.argval in scopes[step.opname]:
                following = steps[position + 1 :]
                chain = takewhile(lambda later: later.opname in _READS_AN_ATTRIBUTE, following)
                yield scopes[step.opname][step.argval], [link.argval for link in chain]


def with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)
