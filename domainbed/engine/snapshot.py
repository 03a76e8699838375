"""An algorithm's state at one moment, kept on the host, to go back to or to compare with."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from domainbed.engine.state import restore_state, training_state

# Kernels that add in any order make two runs of a step differ, and Adam magnifies that wherever a
# gradient is nearly zero. A wrong step differs by about as much as the step itself.
_SHARE_OF_THE_STEP = 0.1
_ROUNDING = 1e-6


def _on_host(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True)


class Snapshot:
    def __init__(self, algorithm: nn.Module) -> None:
        self._algorithm = algorithm
        live = training_state(algorithm)
        self._state = tree_map_only(Tensor, _on_host, live)
        self._pairs = [
            (tensor, copy)
            for tensor, copy in zip(tree_leaves(live), tree_leaves(self._state), strict=True)
            if isinstance(tensor, Tensor)
        ]

    @torch.no_grad()
    def rewind_tensors(self) -> None:
        """In place, so that captured graphs stay valid."""
        for tensor, copy in self._pairs:
            tensor.copy_(copy)

    def restore(self) -> None:
        """Everything. Optimizers get new tensors, which no graph knows."""
        restore_state(self._algorithm, self._state)

    def is_reached_from(self, before: "Snapshot") -> bool:
        """Whether the algorithm has gone from `before` to here again, apart from rounding."""
        groups: list[dict[str, Tensor]] = [dict(self._algorithm.named_parameters())]
        groups += [{name: buffer} for name, buffer in self._algorithm.named_buffers()]
        return all(
            _is_same_step(before._values(group), self._values(group), group.values())
            for group in groups
        )

    def _values(self, names: Iterable[str]) -> list[Tensor]:
        stored = self._state["weights"] | self._state["buffers"]
        return [stored[name] for name in names]


def _is_same_step(start: Sequence[Tensor], end: Sequence[Tensor], now: Iterable[Tensor]) -> bool:
    step = _norm(last.double() - first.double() for first, last in zip(start, end, strict=True))
    error = _norm(
        _on_host(own).double() - last.double() for own, last in zip(now, end, strict=True)
    )
    return error <= _SHARE_OF_THE_STEP * step + _ROUNDING * _norm(last.double() for last in end)


def _norm(tensors: Iterable[Tensor]) -> float:
    return sum(float(tensor.square().sum()) for tensor in tensors) ** 0.5
