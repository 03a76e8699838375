"""The processes that train together under torchrun. Alone, every call here does the plain thing.

Rank r holds every Nth image of the global batch, starting at r. Unlike contiguous blocks, that
stays true when the batches of several domains are joined.
"""

import atexit
import functools
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, ParamSpec, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from domainbed.core.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

# Ranks may wait this long for the leader's translator or cache. A dead peer closes its socket,
# which ends the wait at once.
_PATIENCE = timedelta(days=20)


class _Mean(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total.div_(dist.get_world_size())

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _Mean.apply(*gradients)


@dataclass(frozen=True)
class World:
    rank: int = 0
    size: int = 1
    host_group: Any = None  # for objects and long waits
    exchanges: bool = True

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def share(self, items: Any) -> Any:
        """This rank's part of a global batch."""
        return items[self.rank :: self.size]

    def local_size(self, batch_size: int, name: str) -> int:
        if batch_size % self.size:
            raise UserError(f"{name} is {batch_size}, which {self.size} processes cannot share")
        return batch_size // self.size

    def rand(self, count: int, *shape: int, device: torch.device) -> Tensor:
        """Draws for this rank's `count` images: those that one process would give them."""
        return self.share(torch.rand(count * self.size, *shape, device=device))

    def randn(self, count: int, *shape: int, device: torch.device) -> Tensor:
        return self.share(torch.randn(count * self.size, *shape, device=device))

    def mean(self, tensor: Tensor) -> Tensor:
        """Over the ranks, differentiably."""
        return _Mean.apply(tensor) if self.size > 1 and self.exchanges else tensor

    def means(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """The same for many tensors, in one exchange."""
        if self.size == 1:
            return list(tensors)
        means = self.mean(torch.cat([tensor.flatten() for tensor in tensors]))
        parts = means.split([tensor.numel() for tensor in tensors])
        return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]

    def gather(self, local: Tensor) -> Tensor:
        """The global batch in order, differentiably."""
        if self.size == 1:
            return local
        if not local.is_floating_point():
            return self.gather(local.double()).round().to(local.dtype)
        parts = [local * (self.size * (rank == self.rank)) for rank in range(self.size)]
        return self.mean(torch.stack(parts, dim=1).flatten(0, 1))

    def average_in_place(self, tensors: Sequence[Tensor]) -> None:
        if self.size > 1:
            torch._foreach_copy_(list(tensors), self.means(tensors))

    def map(self, items: Sequence[Item], work: Callable[[Item], Result]) -> list[Result]:
        """Each item goes to one rank, with no padding, and every rank gets all results in order."""
        own: list[Any] = [work(item) for item in self.share(items)]
        if self.size == 1:
            return own
        by_rank: list[Any] = [None] * self.size
        on_host = [result.cpu() if torch.is_tensor(result) else result for result in own]
        dist.all_gather_object(by_rank, on_host, self.host_group)
        return [by_rank[index % self.size][index // self.size] for index in range(len(items))]

    def of_each_rank(self, own: Result) -> list[Result]:
        return self.map(range(self.size), lambda _: own)

    def from_leader(self, work: Callable[[], Result]) -> Result:
        """The leader works alone while the others wait. All get its result, or its refusal."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.is_leader:
            with _replaced_by(World()):
                try:
                    outcome[0] = work()
                except UserError as error:
                    outcome[1] = error
        dist.broadcast_object_list(outcome, 0, self.host_group)
        if outcome[1] is not None:
            raise outcome[1]
        return outcome[0]


_current = World()


def world() -> World:
    return _current


@contextmanager
def _replaced_by(other: World) -> Iterator[None]:
    global _current
    original, _current = _current, other
    try:
        yield
    finally:
        _current = original


def rehearsing() -> AbstractContextManager[None]:
    """For a step whose result is thrown away. A rank that fails in it leaves no other waiting."""
    return _replaced_by(replace(_current, exchanges=False))


def leader_only(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def call(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        return world().from_leader(functools.partial(function, *args, **options))

    return call


def join_world(backend: str) -> None:
    """Meet the other processes, if torchrun started any. Only the leader goes on printing."""
    global _current
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or dist.is_initialized():
        return
    # Imported later, by the first optimizer, it would bind the group as a default argument and
    # keep its threads alive past `_leave_world`.
    importlib.import_module("torch._dynamo")
    dist.init_process_group(backend)
    atexit.register(_leave_world)
    host_group = dist.new_group(backend="gloo", timeout=_PATIENCE)
    _current = World(dist.get_rank(), dist.get_world_size(), host_group)
    if not _current.is_leader:
        sys.stdout = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115


def _leave_world() -> None:
    global _current
    # Let go of the group first: if its threads outlive the interpreter, the process aborts.
    _current = World()
    dist.destroy_process_group()
