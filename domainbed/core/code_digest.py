"""A fingerprint of the user's own code, so that runs from before and after an edit stay apart.

It follows what a class or function refers to, as far as that is the user's too. Comments, layout
and other definitions in the same file do not count.
"""

import dataclasses
import hashlib
import inspect
import sys
import sysconfig
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from functools import cached_property, partial
from numbers import Number
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from PIL import Image

from domainbed.core import bytecode
from domainbed.core.plugins import OUR_PACKAGES

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_NEVER_THE_USERS = {*OUR_PACKAGES, "munit", "torch", "torchvision", *sys.stdlib_module_names}
_TOLD_BY_REPR = (type(None), Number, str, bytes, range, slice, PurePath, Enum, torch.dtype)
_HOLD_SETTINGS = (SimpleNamespace, Namespace, torch.distributions.Distribution)

# By id, each thing that the current run has asked about, with its digest.
_of_this_run: ContextVar[dict[int, tuple[Any, str]]] = ContextVar("digests")
# From the digest that a run left behind to the one that it found.
_before_the_run: dict[str, str] = {}


def code_digest(root: Any) -> str:
    """For a class, a function or an object that can be called."""
    known = _of_this_run.get({})
    if id(root) not in known:
        digest = _present_digest(root)
        known[id(root)] = root, _before_the_run.get(digest, digest)
    return known[id(root)][1]


@contextmanager
def steady_digests() -> Iterator[None]:
    """Around a run. What code changes as it runs, such as a count of its calls, is no edit."""
    known: dict[int, tuple[Any, str]] = {}
    token = _of_this_run.set(known)
    try:
        yield
    finally:
        _of_this_run.reset(token)
        for root, digest in known.values():
            _before_the_run[_present_digest(root)] = digest


def _present_digest(root: Any) -> str:
    return _Walk(_package(getattr(root, "__module__", None))).digest(root)


def _package(module_name: str | None) -> str:
    return (module_name or "").partition(".")[0]


def _hash(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


class _Walk:
    def __init__(self, package: str) -> None:
        self._package = package  # it counts even where it is installed like a library
        self._seen: dict[int, tuple[Any, str]] = {}  # holding a value keeps its id its own

    def digest(self, value: Any) -> str:
        if isinstance(value, _TOLD_BY_REPR):
            return _hash(repr(value).encode())
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "a cycle"
            digests = list(map(self.digest, self._parts(value)))
            self._seen[id(value)] = value, _hash(" ".join(digests).encode())
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Sequence[Any]:
        if isinstance(value, list | tuple):
            return value
        if isinstance(value, dict | MappingProxyType):
            return list(value.items())
        if isinstance(value, set | frozenset):  # their order changes from process to process
            return sorted(map(self.digest, value))
        if isinstance(value, torch.Tensor):
            return _of_tensor(value)
        if isinstance(value, np.ndarray | np.generic | Image.Image):
            return _of_array(np.asarray(value))
        if isinstance(value, CodeType):
            return bytecode.instructions(value)
        if isinstance(value, ModuleType):
            is_users = self._is_users(value.__name__)
            return [_defined_in(value) if is_users else value.__name__]
        if isinstance(value, type):
            is_users = self._is_users(value.__module__)
            return [value.__qualname__, [_defined_in(value), value.__bases__] if is_users else None]
        if isinstance(value, FunctionType):
            return self._of_function(value)
        return self._of_object(value)

    def _of_object(self, value: Any) -> list[Any]:
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, cached_property):
            return [value.func]
        if inspect.ismethod(value):
            return [value.__func__, value.__self__]
        whole = [type(value), getattr(value, "__dict__", None)]
        if dataclasses.is_dataclass(value):  # its fields may be slots
            return [*whole, *(getattr(value, own.name, None) for own in dataclasses.fields(value))]
        if self._is_users(type(value).__module__):
            return whole
        if hasattr(value, "__wrapped__"):
            return [value.__wrapped__]
        if inspect.isroutine(value) or isinstance(value, np.ufunc):
            return [getattr(value, "__name__", None)]
        # Other objects of libraries, such as loggers and files, differ from process to process.
        return whole if callable(value) or isinstance(value, _HOLD_SETTINGS) else [type(value)]

    def _of_function(self, function: FunctionType) -> list[Any]:
        enclosed = bytecode.enclosed_values(function)
        # A decorator may have copied `__module__` from the function that it wraps.
        if not self._is_users(function.__globals__.get("__name__")):
            return [function.__qualname__, getattr(function, "__wrapped__", enclosed)]
        used = [self._follow(*use) for use in bytecode.outer_values(function)]
        return [function.__code__, used, function.__defaults__, function.__kwdefaults__]

    def _follow(self, value: Any, attributes: Sequence[str]) -> Any:
        """Code that reads `settings.strength` does not depend on `settings.output_dir`."""
        for name in attributes:
            is_library = isinstance(value, ModuleType) and not self._is_users(value.__name__)
            if is_library or isinstance(value, type) or name not in getattr(value, "__dict__", {}):
                break
            value = vars(value)[name]
        return value

    def _is_users(self, module_name: str | None) -> bool:
        if (package := _package(module_name)) in _NEVER_THE_USERS:
            return False
        file = getattr(sys.modules.get(module_name or ""), "__file__", None) or ""
        return package in (self._package, "__main__") or not file.startswith(_LIBRARIES)


def _defined_in(owner: type | ModuleType) -> dict[str, Any]:
    """Python keeps notes of its own there, such as the number of a class's first line."""
    defined = {
        name: value
        for name, value in vars(owner).items()
        if not name.startswith("__") or isinstance(value, FunctionType | staticmethod)
    }
    if "_own_hparams" in defined:  # those that an algorithm inherits change with our defaults
        del defined["HPARAMS"]
    return defined


def _of_tensor(tensor: torch.Tensor) -> list[Any]:
    if torch.nn.parameter.is_lazy(tensor):
        return []
    values = tensor.detach().to_dense().cpu().flatten().contiguous()
    return [tensor.dtype, tensor.shape, _hash(values.view(torch.uint8).numpy())]


def _of_array(array: np.ndarray) -> list[Any]:
    content = array.tolist() if array.dtype.hasobject else _hash(array.tobytes())
    return [str(array.dtype), array.shape, content]
