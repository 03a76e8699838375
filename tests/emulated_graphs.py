"""CUDA graphs without a GPU. A replay repeats the captured operations on the captured memory.

Like a real one it runs no Python, so numbers, choices and numpy's draws are frozen. Unlike a real
one, its capture also does the work.
"""

import warnings
from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from domainbed.engine.runtime import Runtime

HOST_TRAFFIC = {"_local_scalar_dense", "lift_fresh", "nonzero", "masked_select", "equal"}
FACTORIES = {
    *(torch.rand, torch.randn, torch.randint, torch.randperm, torch.tensor, torch.as_tensor),
    *(torch.arange, torch.eye, torch.full, torch.ones, torch.zeros, torch.linspace, torch.logspace),
}


class NothingOnTheHost(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        assert function not in FACTORIES or "device" in kwargs, f"{function} is on the host"
        return function(*args, **kwargs)


def waits_for_the_device(operation, args):
    name = operation.__name__.split(".")[0]
    has_mask = any(getattr(leaf, "dtype", None) == torch.bool for leaf in tree_leaves(args))
    return name in HOST_TRAFFIC or (name.startswith("index") and has_mask)


class SyncDebugging(TorchDispatchMode):
    """Stands in for `torch.cuda.set_sync_debug_mode`."""

    def set(self, mode):
        self.__enter__() if mode else self.__exit__(None, None, None)

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if waits_for_the_device(operation, args):
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
        return operation(*args, **(kwargs or {}))


def memory_of(values):
    return tree_map_only(torch.Tensor, torch.Tensor.detach, values)


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.replays = [], 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert not waits_for_the_device(operation, args), f"{operation} waits for the device"
        inputs = memory_of((args, kwargs or {}))
        outputs = operation(*args, **(kwargs or {}))
        is_reshaping = operation.is_view or torch.Tag.inplace_view in operation.tags
        if not is_reshaping and operation.namespace == "aten":
            self.calls.append((operation, inputs, memory_of(outputs)))
        return outputs

    def replay(self):
        self.replays += 1
        for operation, (args, kwargs), outputs in self.calls:
            fresh = operation(*args, **kwargs)
            for kept, new in zip(tree_leaves(outputs), tree_leaves(fresh), strict=True):
                if torch.is_tensor(kept) and kept.data_ptr() != new.data_ptr():
                    kept.copy_(new)


def emulate_graphs(monkeypatch):
    """Returns a list, which gains every graph that is captured."""
    graphs = []

    @contextmanager
    def capture(graph, stream):
        graphs.append(graph)
        with NothingOnTheHost(), graph:
            yield

    monkeypatch.setattr(Runtime, "captures", True)
    replacements = {"CUDAGraph": Graph, "graph": capture, "stream": nullcontext}
    replacements |= {"set_sync_debug_mode": SyncDebugging().set, "get_sync_debug_mode": lambda: 0}
    for name, replacement in (replacements | {"Stream": Mock, "current_stream": Mock}).items():
        monkeypatch.setattr(torch.cuda, name, replacement)
    return graphs


def fail_to_capture(monkeypatch):
    """The emulated capture does the step's work first, which a real one would not."""
    emulate_graphs(monkeypatch)
    working = torch.cuda.graph

    @contextmanager
    def failing(graph, stream):
        with working(graph, stream):
            yield
        raise RuntimeError("injected\nand a second line")

    monkeypatch.setattr(torch.cuda, "graph", failing)
