"""Taking a run's training steps by the fastest path that gives the plain path's result.

Compiling and graphs are each tried on a step whose start has been saved. If one fails, the run
says so in a line and goes on without it.
"""

import math
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, Final, Self

import torch
from torch import Tensor, nn

from domainbed.algorithms.descent import optimizers_of
from domainbed.algorithms.registry import is_capturable
from domainbed.algorithms.scheduled import Scheduled
from domainbed.algorithms.schedules import RateSchedule
from domainbed.core.distributed import rehearsing, world
from domainbed.core.errors import UserError
from domainbed.core.restart import restart_if_command
from domainbed.engine.device import first_line
from domainbed.engine.graphs import Step, StepGraph, noting_waits, recover_from_failed_capture
from domainbed.engine.runtime import kept_generators, seed_everything
from domainbed.engine.snapshot import Snapshot
from domainbed.engine.task import Task
from domainbed.networks.batch_norm import live_batch_norms, synchronise_batch_norm


class Stepper:
    """Takes step n of a task, as a function of the weights, the seed and n alone."""

    # The host gathers batches while the device works; unchecked, it would fill pinned memory.
    MAX_STEPS_AHEAD = 8
    # Only a rehearsal may compile, because only there can a failure be undone.
    STANCE_AFTER_REHEARSAL: Final = "eager_on_recompile"

    def __init__(
        self,
        task: Task,
        failed_capture: str | None = None,
        on_failed_capture: Callable[[str], None] | None = None,
        may_capture: bool = True,
    ) -> None:
        """`on_failed_capture` gets a reason, which later attempts must pass as `failed_capture`."""
        self._task, self._algorithm = task, task.algorithm
        self._on_failed_capture = on_failed_capture
        self._schedule = RateSchedule(task.algorithm, task.runtime.device)
        self._queued: deque[torch.cuda.Event] = deque()
        self._graphs: dict[Hashable, StepGraph] = {}
        self._phases_seen: set[Hashable] = set()
        self._compiled: list[nn.Module] = []
        self._captures = self._has_replayed = False
        self._fallbacks: list[str] = []
        is_alone = world().size == 1  # otherwise steps hold exchanges, which are not captured
        if not is_alone:
            synchronise_batch_norm(self._algorithm)
        if is_capturable(type(self._algorithm)):
            self._algorithm.keep_terms_on_device = True
            self._tune_optimizers()
            can_capture = is_alone and task.is_capturable and task.runtime.captures
            self._captures = may_capture and can_capture
            if self._captures and failed_capture is not None:
                self._captures = False
                self._fallbacks.append(f"no CUDA graphs: {failed_capture}")
            pixels = task.steps * task.pixels_per_step
            if self._algorithm.COMPILABLE and task.runtime.compiling_pays(pixels):
                modules = task.modules_to_compile()
                self._compile([part for part in modules if is_alone or not live_batch_norms(part)])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Give back the graphs' memory, which the gradients are part of."""
        self._graphs.clear()
        self._algorithm.zero_grad()
        self._uncompile()

    def path(self) -> dict[str, Any]:
        """How steps are being taken, and what was given up on the way."""
        return {
            "compiled": bool(self._compiled),
            "graphs": self._captures and self._has_replayed,
            "fallbacks": list(self._fallbacks),
        }

    def __call__(self, step: int) -> dict[str, Any]:
        seed_everything(self._task.seed, "step", step)
        batch, update = self._task.fetch(step), partial(self._update, step)
        self._schedule.move_to(step)
        phase = self._phase(batch)
        if phase not in self._phases_seen:
            self._phases_seen.add(phase)
            self._graphs.clear()  # earlier phases may be over, and their graphs hold memory
            if self._compiled:
                self._rehearse(update, batch)
        stance = torch.compiler.set_stance
        with stance(self.STANCE_AFTER_REHEARSAL) if self._compiled else nullcontext():
            terms = self._with_graph(phase, update, batch) if self._captures else update(*batch)
        self._set_steps_taken(step + 1)  # a replay runs no Python
        self._task.after_step()
        if self._task.runtime.on_gpu:
            self._queued.append(torch.cuda.current_stream().record_event())
            if len(self._queued) > self.MAX_STEPS_AHEAD:
                self._queued.popleft().synchronize()
        return terms

    def _phase(self, batch: Sequence[Tensor]) -> Hashable:
        """Equal for steps that run the same operations on the same shapes."""
        own = self._algorithm.phase() if isinstance(self._algorithm, Scheduled) else None
        return own, *(tensor.shape for tensor in batch)

    def _update(self, step: int, *batch: Tensor) -> dict[str, Any]:
        self._set_steps_taken(step)  # a step may be taken more than once
        self._schedule.apply()
        return self._algorithm.update(*self._task.prepare(*batch))

    def _set_steps_taken(self, count: int) -> None:
        if isinstance(self._algorithm, Scheduled):
            self._algorithm.steps_taken = count

    def _tune_optimizers(self) -> None:
        for optimizer in optimizers_of(self._algorithm):
            self._task.runtime.tune(optimizer)

    def _go_back_to(self, snapshot: Snapshot) -> None:
        snapshot.restore()
        self._tune_optimizers()

    def _give_up(self, what: str, reason: str) -> None:
        self._fallbacks.append(f"no {what}: {reason}")
        print(f"Going on without {what}, because {reason}", flush=True)

    def _compile(self, modules: list[nn.Module]) -> None:
        torch.compiler.reset()  # earlier runs in this process have used up its tries
        self._compiled = modules
        for module in modules:
            module.compile(dynamic=False)

    def _uncompile(self) -> None:
        for module in self._compiled:
            module._compiled_call_impl = None
        self._compiled = []

    def _rehearse(self, update: Step, batch: Sequence[Tensor]) -> None:
        """Take the step and undo it. That compiles the backward pass too, and runs the result."""
        before, failure = Snapshot(self._algorithm), None
        try:
            with kept_generators(), rehearsing():
                update(*batch)
        except UserError:
            raise
        except Exception as error:
            failure = first_line(getattr(error, "inner_exception", error))  # the compiler wraps it
        self._go_back_to(before)
        if failure := next(filter(None, world().of_each_rank(failure)), None):
            self._uncompile()
            self._give_up("compiling", f"it failed: {failure}")

    def _with_graph(self, phase: Hashable, update: Step, batch: Sequence[Tensor]) -> dict[str, Any]:
        if phase not in self._graphs:
            self._graphs[phase] = StepGraph()
        graph = self._graphs[phase]
        if graph.is_captured:
            return graph.replay(batch)
        if not graph.is_warm:
            return graph.warm_up(update, batch)
        return self._capture_and_check(graph, update, batch)

    def _capture_and_check(
        self, graph: StepGraph, update: Step, batch: Sequence[Tensor]
    ) -> dict[str, Any]:
        """Take the step plainly, and then again from the same start as a replay."""
        before = Snapshot(self._algorithm)
        with kept_generators(), noting_waits() as waits:
            plain = graph.warm_up(update, batch)
        plain = {name: torch.as_tensor(term).detach().clone() for name, term in plain.items()}
        if waits:
            self._drop_graphs(f"the step waits for the device at {waits[0]}")
            return plain
        after = Snapshot(self._algorithm)
        try:
            with kept_generators():
                seed_everything("capture")  # so that a draw on the host, once frozen, shows
                graph.capture(update, batch)
            before.rewind_tensors()
            replayed = graph.replay(batch)
            agrees = _same_terms(replayed, plain) and after.is_reached_from(before)
        except Exception as error:
            self._survive_failed_capture(f"a capture failed: {first_line(error)}", after)
            return plain
        if agrees:
            self._has_replayed = True
            return replayed
        self._drop_graphs("a replayed step differed from the plain one")
        self._go_back_to(after)
        return plain

    def _drop_graphs(self, reason: str) -> None:
        self._captures = False
        self._graphs.clear()
        self._give_up("CUDA graphs", reason)

    def _survive_failed_capture(self, reason: str, after: Snapshot) -> None:
        self._drop_graphs(reason)
        if self._on_failed_capture:
            self._on_failed_capture(reason)
            restart_if_command()
        try:
            recover_from_failed_capture(self._task.runtime.device)
            self._go_back_to(after)
        except RuntimeError as error:
            raise UserError(
                "a failed CUDA graph capture has left this process unable to use the GPU; "
                "in a new process, the same call resumes without graphs"
            ) from error


def _same_terms(replayed: dict[str, Any], plain: dict[str, Any]) -> bool:
    return replayed.keys() == plain.keys() and all(
        math.isclose(replayed[name], plain[name], rel_tol=0.01, abs_tol=1e-3) for name in plain
    )
