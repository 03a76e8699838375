"""From NAME=VALUE, as typed after `--slurm`, to the arguments that submitit takes."""

import json
import math
import re
import shlex
from collections.abc import Iterable
from typing import Any

from sweeps.errors import SweepError

DEFAULTS = {"job_name": "sweep", "time": 240, "gpus_per_node": 1, "cpus_per_task": 4}
_COUNTS = (
    *("nodes", "ntasks_per_node", "cpus_per_task", "cpus_per_gpu", "num_gpus", "gpus_per_node"),
    *("gpus_per_task", "signal_delay_s", "array_parallelism"),
)
_SWITCHES = ("use_srun", "stderr_to_stdout", "exclusive")
_SWITCH_WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SCRIPT_LINES = ("setup", "teardown")
_OTHER_WAYS_TO_ASK_FOR_GPUS = ("gpus", "num_gpus", "gpus_per_task", "gpus_per_socket")


def read_options(typed: Iterable[str]) -> dict[str, Any]:
    """With the defaults that they do not replace. Lists and mappings add up when repeated."""
    options: dict[str, Any] = {}
    for item in typed:
        name, equals, text = item.partition("=")
        if not equals:
            raise SweepError(f"--slurm takes NAME=VALUE, not {item!r}")
        name = name.replace("-", "_")
        try:
            value = _value(name, text)
        except (ValueError, RecursionError) as error:
            raise SweepError(f"--slurm {name}={text[:80]!r}: {error}") from None
        if isinstance(value, list):
            value = options.get(name, []) + value
        elif isinstance(value, dict):
            value = options.get(name, {}) | value
        options[name] = value
    options = _defaults_beside(options) | options
    return {name: value for name, value in options.items() if value is not None}


def _value(name: str, text: str) -> Any:
    """None leaves the option out."""
    if name in _SCRIPT_LINES:
        return text.splitlines()
    if name == "srun_args":
        return shlex.split(text)
    if name == "additional_parameters":
        return _sbatch_flags(text)
    if "\n" in text:
        raise ValueError("it must be one line")
    if name == "time":
        return _minutes(text)
    if name in _COUNTS and not (name.startswith("gpus") and ":" in text):  # as in a100:2
        if text and not text.isdecimal():
            raise ValueError("it must be a whole number")
        return int(text or 0) or None
    if name in _SWITCHES:
        return _switch(name, text)
    if name == "wckey":  # left out, it would become submitit's own, which some clusters reject
        return text
    return text or None


def _switch(name: str, text: str) -> bool | str | None:
    word = _SWITCH_WORDS.get(text.lower())
    if name == "exclusive":  # it also takes words such as `user`, and has no "false"
        return (text if word is None else word) or None
    if word is None:
        raise ValueError("it must be true or false")
    return word


def _sbatch_flags(text: str) -> dict[str, Any]:
    """A JSON object, or one flag as `nice=10` or `no-kill`."""
    if text.lstrip().startswith("{"):
        flags = json.loads(text)
    else:
        name, equals, value = text.partition("=")
        flags = {name: value if equals else True}
    for name, value in flags.items():
        is_one_word = isinstance(value, str | int | float) and "\n" not in str(value)
        if not (re.fullmatch(r"[\w-]+", name) and is_one_word):
            raise ValueError("it must be sbatch's flags, such as nice=10, or a JSON object of them")
    return {
        name.lstrip("-").replace("-", "_"): value
        for name, value in flags.items()
        if value is not False
    }


def _minutes(text: str) -> int:
    """Slurm's spellings: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    spelling = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text)
    if not spelling or not text.strip("0:-"):
        raise ValueError("it must be a time limit, such as 600 (minutes), 10:00:00 or 2-00:00:00")
    days, parts = spelling[1], list(map(int, spelling[2].split(":")))
    if days is None and len(parts) < 3:
        parts.insert(0, 0)
    hours, minutes, seconds, *_ = *parts, 0, 0
    return (int(days or 0) * 24 + hours) * 60 + minutes + math.ceil(seconds / 60)


def _defaults_beside(options: dict[str, Any]) -> dict[str, Any]:
    """sbatch refuses a resource that is asked for in two ways."""
    given, defaults = options | options.get("additional_parameters", {}), dict(DEFAULTS)
    if "gpu" in str(given.get("gres")) or given.keys() & _OTHER_WAYS_TO_ASK_FOR_GPUS:
        del defaults["gpus_per_node"]
    if "cpus_per_gpu" in given:
        del defaults["cpus_per_task"]
    return defaults
