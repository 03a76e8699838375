"""Finding a class or function by name, inside this package or outside it."""

import importlib
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, TypeVar

from domainbed.core.errors import UnknownNameError, UserError
from domainbed.core.names import require_name

Base = TypeVar("Base")

OUR_PACKAGES = ("domainbed", "mbdg_wilds")


def proper_name(given: Any, package: ModuleType, listed: Sequence[str], kind: str) -> Any:
    """As in DomainBed, a class that a script has put into the package counts too.

    A class stands for itself, unless it has a name there.
    """
    if isinstance(given, type):
        name = given.__name__
        return name if vars(package).get(name) is given else given
    if ":" in given or isinstance(vars(package).get(given), type):
        return given
    return require_name(given, listed, kind)


def find_class(name: Any, package: ModuleType, base: type[Base], kind: str) -> type[Base]:
    """`name` is a proper name in the package, `package.module:Class`, or the class itself."""
    if isinstance(name, type):
        if not issubclass(name, base):
            raise UserError(f"{name.__name__} is no subclass of domainbed's {base.__name__}")
        return name
    if ":" in name:
        module_name, _, name = name.partition(":")
        package = _import(module_name, kind)
    classes = {
        key: value
        for key, value in vars(package).items()
        if isinstance(value, type) and issubclass(value, base)
    }
    if not classes:
        raise UnknownNameError(f"{package.__name__} has no subclass of domainbed's {base.__name__}")
    return classes[require_name(name, classes, f"{kind} in {package.__name__}")]


def import_object(name: str, kind: str) -> Any:
    """`name` is `package.module:name`."""
    module_name, _, attribute = name.partition(":")
    module = _import(module_name, kind)
    return getattr(module, require_name(attribute, dir(module), f"{kind} in {module_name}"))


def qualified_name(found: Any) -> str:
    """`package.module:name` of a class or function, or else of the object's class."""
    named = found if hasattr(found, "__qualname__") else type(found)
    return f"{named.__module__}:{named.__qualname__}"


def as_json_values(value: Any) -> Any:
    """With names in place of classes and functions."""
    if isinstance(value, Mapping):
        return {name: as_json_values(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json_values, value))
    if isinstance(value, bool | int | float | str | None):
        return value
    if not callable(value):
        raise UserError(f"a run cannot record {value!r}; give numbers, text or lists of them")
    return qualified_name(value)


def _import(module_name: str, kind: str) -> ModuleType:
    if not all(part.isidentifier() for part in module_name.split(".")):
        raise UnknownNameError(
            f"write an outside {kind} as package.module:Class or module:function"
        )
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise UnknownNameError(f"cannot import the {kind}'s {module_name!r}: {error}") from error


def is_outside(found: type) -> bool:
    return found.__module__.partition(".")[0] not in OUR_PACKAGES
