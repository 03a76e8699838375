"""A fingerprint of the user's own code, so that runs from before and after an edit stay apart.

It follows what a class or function refers to, as far as that is the user's too. Comments, layout
and other definitions in the same file do not count.
"""

import ast
import hashlib
import inspect
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_NEVER_THE_USERS = ("domainbed", "munit", "torch", "torchvision")
_PLAIN = (bool, int, float, str, bytes, type(None))


def code_digest(root: Any) -> str:
    """For a class, a function or an object that can be called."""
    package = getattr(root, "__module__", None) or ""
    digest = hashlib.sha256()
    for part in _Walk(package.partition(".")[0]).parts(root):
        digest.update(part if isinstance(part, bytes) else part.encode())
    return digest.hexdigest()[:16]


class _Walk:
    def __init__(self, package: str) -> None:
        self._package = package  # it counts even where it is installed like a library
        self._seen: dict[int, Any] = {}

    def parts(self, value: Any) -> Iterator[str | bytes]:
        if isinstance(value, _PLAIN):
            yield repr(value)
        elif isinstance(value, torch.Tensor):
            yield value.detach().cpu().double().numpy().tobytes()
        elif isinstance(value, np.ndarray | np.generic):
            yield value.tobytes()
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            if isinstance(value, type) or inspect.isroutine(value):
                yield getattr(value, "__qualname__", "")
            if isinstance(value, FunctionType) and self._is_users(value.__module__):
                yield _text_of(value)
            for child in self._children(value):
                yield from self.parts(child)

    def _children(self, value: Any) -> list[Any]:
        if isinstance(value, list | tuple):
            return list(value)
        if isinstance(value, dict):
            return list(value.items())
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, property):
            return [value.fget]
        if inspect.ismethod(value):
            return [value.__func__, value.__self__]
        if hasattr(value, "__wrapped__"):
            return [value.__wrapped__]
        if isinstance(value, FunctionType):
            return self._used_by(value) if self._is_users(value.__module__) else []
        if isinstance(value, type):
            own = {name: part for name, part in vars(value).items() if _is_behaviour(name, part)}
            return [own, value.__bases__] if self._is_users(value.__module__) else []
        if isinstance(value, torch.nn.Module) or (callable(value) and hasattr(value, "__dict__")):
            return [type(value), vars(value)]
        return [type(value)]

    def _used_by(self, function: FunctionType) -> list[Any]:
        names = list(_names_in(function.__code__))
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        for module in [value for value in used if isinstance(value, ModuleType)]:
            if self._is_users(module.__name__):
                used += [vars(module)[name] for name in names if name in vars(module)]
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        return [*used, *enclosed, function.__defaults__, function.__kwdefaults__]

    def _is_users(self, module_name: str | None) -> bool:
        package = (module_name or "").partition(".")[0]
        if package in _NEVER_THE_USERS or package in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(module_name or ""), "__file__", None) or ""
        return package == self._package or not file.startswith(_LIBRARIES)


def _is_behaviour(name: str, value: Any) -> bool:
    """Python keeps notes of its own in a class, such as the number of its first line."""
    return not name.startswith("__") or isinstance(value, FunctionType)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _text_of(function: FunctionType) -> str:
    code = function.__code__
    try:
        if code.co_name != "<lambda>":  # its source is the whole statement that holds it
            return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(code))))
    except (OSError, SyntaxError):  # it was typed at a prompt
        pass
    constants = [constant for constant in code.co_consts if isinstance(constant, (*_PLAIN, tuple))]
    return repr((code.co_code, constants, list(_names_in(code))))
