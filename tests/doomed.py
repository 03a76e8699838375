"""Runs of `train` in processes that something bad happens to. They start warm, by forking."""

import multiprocessing
import os
import resource
import signal
import threading
from pathlib import Path

import torch

from domainbed.scripts import common, train
from tests.helpers import as_argv

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "torch._dynamo"])


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def killed_after(seconds):
    timer = threading.Timer(seconds, _die)
    timer.daemon = True
    timer.start()


def killed_halfway_through(root, pattern):
    """When the first file that matches is about to reach the disk."""

    def tear(descriptor):
        written = os.fstat(descriptor)
        if any(os.path.samestat(path.stat(), written) for path in Path(root).rglob(pattern)):
            os.ftruncate(descriptor, written.st_size // 2)
            _die()

    os.fsync = tear


def unable_to_write_more_than(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def _child(flags, environment, threads, fate, refusals):
    os.environ.update(environment, CUDA_VISIBLE_DEVICES="")
    torch.set_num_threads(threads)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    fate[0](*fate[1:])
    try:
        common.run_command(lambda: train.main(as_argv(flags)))
    except SystemExit as stopped:
        refusals.send(stopped.code)


def run_doomed(output_dir, flags, *fate):
    """The line with which it exits, or else its exit code."""
    received, sent = _CONTEXT.Pipe(duplex=False)
    flags = flags | {"output_dir": output_dir}
    arguments = flags, dict(os.environ), torch.get_num_threads(), fate, sent
    process = _CONTEXT.Process(target=_child, args=arguments)
    process.start()
    process.join()
    return received.recv() if received.poll() else process.exitcode
