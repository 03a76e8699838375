"""What a structure's name says. Reading these does not import SimpleITK."""

import re
import unicodedata
from typing import Any

from domainbed.core.errors import UserError

LONE = "*"  # as an alias: a case's only structure, whatever its name
LARGEST_ID = 65535

_SIDES = {"l": "left", "lt": "left", "left": "left", "r": "right", "rt": "right", "right": "right"}
_TARGET = re.compile(r"[pcgi]tv", re.IGNORECASE)
_BODY = re.compile(r"(body|external|skin|patient|outer)(contour|outline)?\d*|outline")
_HELPER_WORDS = {
    "artefact", "artifact", "avoid", "avoidance", "bb", "bolus", "boost", "couch", "crop", "dose",
    "eval", "fiducial", "fiducials", "help", "helper", "iso", "isocenter", "isocentre", "margin",
    "marker", "markers", "minus", "opti", "override", "prv", "ring", "shell", "table",
    "test", "tuning", "wire",
}  # fmt: skip
# A leading z, x or _ marks a helper by custom; so do a sum, a margin and a dose level.
_HELPER_FORMS = re.compile(r"^(_|[zZ][zZ_ \d]|[xX]_|[zx][A-Z])|[_ ]opt$|\+|\d\s*(mm|cm|c?[gG]y|%)")
_HELPER_KINDS = (  # how DICOM's types for them start
    "BOLUS", "BRACHY", "CONTRAST", "CONTROL", "CTV", "DOSE", "EXTERNAL", "FIXATION", "GTV",
    "IRRAD", "ISOCENTER", "ITV", "MARKER", "PTV", "REGISTRATION", "SUPPORT", "TREATED",
)  # fmt: skip


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case and separators."""
    return re.sub(r"[\s_.-]", "", unicodedata.normalize("NFKC", name).casefold())


def words(name: str) -> list[str]:
    """Of `Femur_L`, `femur l`, `FemurL` and `LFemur` alike."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def side(name: str) -> str | None:
    return next((_SIDES[word] for word in words(name) if word in _SIDES), None)


def target_kind(name: str) -> str | None:
    """DICOM's word for a target volume of this name."""
    match = _TARGET.search(name)
    return match[0].upper().replace("ITV", "CTV") if match else None


def is_body(name: str) -> bool:
    return bool(_BODY.fullmatch(name_key(name)))


def is_helper(name: str, kind: str) -> bool:
    """A target volume, the body's outline, or something drawn for planning."""
    if kind.startswith(_HELPER_KINDS) or target_kind(name) or is_body(name):
        return True
    return bool(_HELPER_WORDS.intersection(words(name)) or _HELPER_FORMS.search(name))


def is_organs(value: Any) -> bool:
    """Names, or a map from each name to its id, its aliases, or a list of both."""
    if isinstance(value, list):
        return all(isinstance(name, str) for name in value) and len(set(value)) == len(value)
    if not isinstance(value, dict):
        return False
    for parts in map(_as_list, value.values()):
        ids = [part for part in parts if not isinstance(part, str)]
        if len(ids) > 1 or not all(type(label) is int and 0 < label <= LARGEST_ID for label in ids):
            return False
    return True


def is_aliases(value: Any) -> bool:
    return isinstance(value, dict) and all(
        isinstance(names, list) and all(isinstance(name, str) for name in names)
        for names in value.values()
    )


def split_organs(given: list[str] | dict[str, Any]) -> tuple[dict[str, int], dict[str, list[str]]]:
    """Each organ's id, which by default is its place in the list, and its aliases."""
    ids, aliases = {}, {}
    for place, name in enumerate(given, start=1):
        parts = _as_list(given[name]) if isinstance(given, dict) else []
        ids[name] = next((part for part in parts if isinstance(part, int)), place)
        if texts := [part for part in parts if isinstance(part, str)]:
            aliases[name] = texts
    if len(set(ids.values())) < len(ids):
        raise UserError(f"the ids in organs must be distinct, and are {ids}")
    return ids, aliases


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
