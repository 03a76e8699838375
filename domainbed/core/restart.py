"""Going on in a new process, when this one's GPU can no longer be trusted."""

import os
import sys
from itertools import pairwise

_COMMANDS = ("domainbed.scripts.", "mbdg_wilds")
_SWEEP_WORKER = "sweeps.worker"


def restart_if_command() -> None:
    """Start one of our commands again, so that it resumes. In a user's own process, do nothing.

    The caller must have made sure that the command will not end up here again.
    """
    module = next((name for flag, name in pairwise(sys.orig_argv) if flag == "-m"), "")
    sys.stdout.flush()
    sys.stderr.flush()
    if module == _SWEEP_WORKER:
        os._exit(os.EX_TEMPFAIL)  # its launcher gives the job to a new worker
    if module.startswith(_COMMANDS):
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
