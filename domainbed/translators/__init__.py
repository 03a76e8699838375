"""Translators: functions that change an image's domain and keep its class.

Each kind is one file in this folder, and is found by its `NAME`.
"""

import importlib
import pkgutil
from typing import Any

from domainbed.core.errors import UserError
from domainbed.core.names import require_name
from domainbed.core.plugins import import_object
from domainbed.translators.base import KINDS, Context, Translator
from domainbed.translators.function import Function
from domainbed.translators.mixture import Mixture

__all__ = [
    "KINDS",
    "Context",
    "Translator",
    "as_list",
    "chosen_kinds",
    "make_translator",
    "tidy_choice",
]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def as_list(choice: Any) -> list[Any]:
    return list(choice) if isinstance(choice, list | tuple) else [choice]


def tidy_choice(choice: Any) -> Any:
    """The hyperparameter `translator`, with proper names and without a list of one."""
    parts = []
    for part in as_list(choice):
        if isinstance(part, str) and ":" not in part:
            part = require_name(part, sorted(KINDS), "translator")
        elif not isinstance(part, str) and not callable(part):
            raise UserError(f"a translator is a name or a function, and {part!r} is neither")
        parts.append(part)
    if not parts:
        raise UserError("the list of translators is empty")
    return parts if len(parts) > 1 else parts[0]


def _find(part: Any) -> Any:
    if not isinstance(part, str):
        return part
    return KINDS[part] if part in KINDS else import_object(part, "translator")


def _is_kind(found: Any) -> bool:
    return isinstance(found, type) and issubclass(found, Translator)


def chosen_kinds(choice: Any) -> list[type[Translator]]:
    """The classes behind the hyperparameter `translator`."""
    return [found if _is_kind(found) else Function for found in map(_find, as_list(choice))]


def make_translator(choice: Any, context: Context) -> Translator:
    parts: list[Translator] = []
    for found in map(_find, as_list(choice)):
        if _is_kind(found):
            found.check_fits(context)
            parts.append(found.build(context))
        else:
            parts.append(Function(found))
    return Mixture(parts) if len(parts) > 1 else parts[0]
