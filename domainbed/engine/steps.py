"""Running a task's training steps: plainly, or as replays of CUDA graphs."""

from collections import deque
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from domainbed.algorithms.descent import optimizers_of
from domainbed.algorithms.registry import is_capturable
from domainbed.algorithms.scheduled import Scheduled
from domainbed.core.distributed import world
from domainbed.engine.runtime import seed_everything
from domainbed.engine.task import Task
from domainbed.networks.batch_norm import live_batch_norms, synchronise_batch_norm

Step = Callable[..., dict[str, Any]]


class CapturedStep:
    """Calls a step a few times, then captures it, and from then on replays it on new inputs.

    The warm-up calls are real training steps, so nothing has to be undone. The returned tensors
    are overwritten by the next call.
    """

    WARM_UP_CALLS = 3

    def __init__(self, step: Step) -> None:
        self._step = step
        self._stream = torch.cuda.Stream()
        self._calls = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *batch: Tensor) -> dict[str, Any]:
        self._calls += 1
        if self._calls <= self.WARM_UP_CALLS:
            return self._warm_up(batch)
        if self._graph is None:
            self._inputs = [tensor.clone() for tensor in batch]
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._outputs = self._step(*self._inputs)
        for captured, fresh in zip(self._inputs, batch, strict=True):
            captured.copy_(fresh)
        self._graph.replay()
        return self._outputs

    def _warm_up(self, batch: tuple[Tensor, ...]) -> dict[str, Any]:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            outputs = self._step(*batch)
        torch.cuda.current_stream().wait_stream(self._stream)
        return outputs


class CapturedPhases:
    """One captured step for each phase of an algorithm."""

    def __init__(self, step: Step, phase: Callable[[], Hashable]) -> None:
        self._step, self._phase = step, phase
        self._captured: dict[Hashable, CapturedStep] = {}
        self._seen: set[Hashable] = set()

    def __call__(self, *batch: Tensor) -> dict[str, Any]:
        phase = self._phase()
        if phase not in self._seen:  # earlier phases may be over, and their graphs hold memory
            self._seen.add(phase)
            self._captured.clear()
        if phase not in self._captured:
            self._captured[phase] = CapturedStep(self._step)
        return self._captured[phase](*batch)


class Stepper:
    """Takes step n of a task, as a function of the weights, the seed and n alone."""

    # The host gathers batches while the device works; unchecked, it would fill pinned memory.
    MAX_STEPS_AHEAD = 8

    def __init__(self, task: Task) -> None:
        self._task = task
        self._update: Step = self._plain_update
        self._queued: deque[torch.cuda.Event] = deque()
        runtime, algorithm = task.runtime, task.algorithm
        alone = world().size == 1  # otherwise steps hold exchanges, which are not captured
        if not alone:
            synchronise_batch_norm(algorithm)
        if is_capturable(type(algorithm)):
            algorithm.keep_terms_on_device = True
            for optimizer in optimizers_of(algorithm):
                runtime.tune(optimizer)
            if algorithm.COMPILABLE and runtime.compiling_pays(task.steps * task.pixels_per_step):
                for module in task.modules_to_compile():
                    if alone or not live_batch_norms(module):
                        module.compile(dynamic=False)
            if runtime.captures and alone:
                phase = algorithm.phase if isinstance(algorithm, Scheduled) else lambda: None
                self._update = CapturedPhases(self._plain_update, phase)

    def __call__(self, step: int) -> dict[str, Any]:
        seed_everything(self._task.seed, "step", step)
        terms = self._update(*self._task.fetch(step))
        if isinstance(self._task.algorithm, Scheduled):
            self._task.algorithm.steps_taken = step + 1  # a replay runs no Python
        self._task.after_step()
        if self._task.runtime.on_gpu:
            self._queued.append(torch.cuda.current_stream().record_event())
            if len(self._queued) > self.MAX_STEPS_AHEAD:
                self._queued.popleft().synchronize()
        return terms

    def _plain_update(self, *batch: Tensor) -> dict[str, Any]:
        return self._task.algorithm.update(*self._task.prepare(*batch))
