"""The memory of a step, counted on tensors that have shapes but no data."""

import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class LiveBytes(TorchDispatchMode):
    """`peak` is the most that was held at once, in storages that some operator has touched."""

    def __init__(self):
        super().__init__()
        self.peak, self._now, self._known = 0, 0, set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        outputs = operation(*args, **(kwargs or {}))
        for tensor in filter(torch.is_tensor, tree_leaves((args, outputs))):
            storage = tensor.untyped_storage()
            if id(storage) not in self._known:
                self._known.add(id(storage))
                self._now += storage.nbytes()
                weakref.finalize(storage, self._release, id(storage), storage.nbytes())
        self.peak = max(self.peak, self._now)
        return outputs

    def _release(self, key, size):
        self._known.remove(key)
        self._now -= size
