"""A job is a `python -m` command and a folder. It is done when the folder holds `done`."""

import os
import re
import shlex
from typing import Any, NamedTuple

_PLUG_IN = re.compile(r'(^|")[\w.]+:[\w.]+($|")')  # package.module:name, alone or within JSON


class Job(NamedTuple):
    name: str  # its folder, inside the sweep's
    module: str
    flags: dict[str, Any]
    output_flag: str | None  # the flag that takes its folder
    needs: str | None = None  # the name of a job that must be done first
    identity: str = ""  # equal for jobs that are the same work under another name

    def title(self) -> str:
        names = ("algorithm", "train-alg", "dataset", "test_envs")
        return " ".join(str(self.flags[name]) for name in names if name in self.flags)

    def argv(self, root: str) -> list[str]:
        output = {self.output_flag: os.path.join(root, self.name)} if self.output_flag else {}
        return as_argv(self.flags | output)

    def needs_own_process(self) -> bool:
        """A plug-in may leave any state behind, and a GPU repeats bit for bit only from cold."""
        argv = as_argv(self.flags)
        return "--deterministic" in argv or any(map(_PLUG_IN.search, argv))

    def command(self, root: str) -> str:
        return shlex.join(["python", "-m", self.module, *self.argv(root)])


def as_argv(flags: dict[str, Any]) -> list[str]:
    """True is a bare flag; False and None leave the flag out."""
    argv = []
    for name, value in sorted(flags.items()):
        if value is not None and value is not False:
            values = value if isinstance(value, list) else [value]
            argv += [f"--{name}"] if value is True else [f"--{name}", *map(str, values)]
    return argv
