"""A step as a CUDA graph: recorded once, and then replayed with no Python in between."""

import gc
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor

Step = Callable[..., dict[str, Any]]


class StepGraph:
    """It keeps no reference to the step, so its memory goes as soon as its owner lets go."""

    WARM_UP_CALLS = 3

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        self._graph: torch.cuda.CUDAGraph | None = None
        self._calls = 0

    @property
    def is_warm(self) -> bool:
        return self._calls >= self.WARM_UP_CALLS

    @property
    def is_captured(self) -> bool:
        return self._graph is not None

    def warm_up(self, step: Step, batch: Sequence[Tensor]) -> dict[str, Any]:
        """A real step, on the stream that will be captured."""
        self._calls += 1
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            outputs = step(*batch)
        torch.cuda.current_stream().wait_stream(self._stream)
        return outputs

    def capture(self, step: Step, batch: Sequence[Tensor]) -> None:
        self._inputs = [tensor.clone() for tensor in batch]
        graph = torch.cuda.CUDAGraph()
        with _capturing(graph, self._stream):
            self._outputs = step(*self._inputs)
        self._graph = graph

    def replay(self, batch: Sequence[Tensor]) -> dict[str, Any]:
        """The returned tensors are overwritten by the next replay."""
        assert self._graph is not None
        for captured, fresh in zip(self._inputs, batch, strict=True):
            captured.copy_(fresh)
        self._graph.replay()
        return self._outputs


@contextmanager
def _capturing(graph: torch.cuda.CUDAGraph, stream: torch.cuda.Stream) -> Iterator[None]:
    # Collecting an old graph or kernel in the middle of a capture would spoil it.
    was_collecting = gc.isenabled()
    gc.collect()
    gc.disable()
    try:
        # The outer block leaves the stream again even if the inner one fails to end its capture.
        with torch.cuda.stream(stream), torch.cuda.graph(graph, stream=stream):
            yield
    finally:
        if was_collecting:
            gc.enable()


@contextmanager
def noting_waits() -> Iterator[list[str]]:
    """Afterwards, the list has each place where the host waited for the device."""
    places: list[str] = []
    previous = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield places
        finally:
            torch.cuda.set_sync_debug_mode(previous)
    for warning in caught:
        if "called a synchronizing" in str(warning.message):
            places.append(f"{warning.filename}:{warning.lineno}")


def recover_from_failed_capture(device: torch.device) -> None:
    """Raises if the device is no longer usable."""
    # Torch's generator believes that it is still being captured until another capture ends.
    with suppress(Exception), _capturing(torch.cuda.CUDAGraph(), torch.cuda.Stream()):
        torch.rand(1, device=device)
    torch.cuda.empty_cache()
    torch.rand(1, device=device).item()
