"""What the loop needs from a kind of run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from domainbed.algorithms.base import Algorithm
from domainbed.algorithms.batch import Minibatches
from domainbed.engine.runtime import Runtime
from domainbed.engine.state import restore_state, training_state
from domainbed.model_selection import Record


class Task(ABC):
    """A task supplies batches and an evaluation; its algorithm supplies the step."""

    title: str
    algorithm: Algorithm
    runtime: Runtime
    seed: int
    steps: int
    checkpoint_freq: int
    pixels_per_step: int
    keeps_checkpoint = False  # after its end, so that it can be given more steps
    log_interval: int | None = None
    is_capturable = True  # whether `prepare` and the translator can be replayed as a graph

    def is_checkpoint(self, step: int) -> bool:
        return step % self.checkpoint_freq == 0 or step == self.steps - 1

    def state(self) -> dict[str, Any]:
        """All that resuming needs."""
        return training_state(self.algorithm)

    def restore(self, state: dict[str, Any]) -> None:
        restore_state(self.algorithm, state)

    def after_step(self) -> None:  # noqa: B027
        """Runs outside any captured graph."""

    @abstractmethod
    def fetch(self, step: int) -> tuple[Tensor, ...]:
        """The step's raw data for this rank, on the device, in the same shapes at every step."""

    @abstractmethod
    def prepare(self, *batch: Tensor) -> tuple[Minibatches, Sequence[Tensor] | None]:
        """The arguments of `update`. This is captured with the step: stay on the device."""

    @abstractmethod
    def modules_to_compile(self) -> list[nn.Module]: ...

    @abstractmethod
    def evaluate(self, step: int) -> Record:
        """The task's part of the step's record."""

    @abstractmethod
    def describe(self, record: Record) -> dict[str, float]:
        """The scores worth showing as the run goes, under names for people."""

    @abstractmethod
    def save_progress(self, records: list[Record], folder: Path) -> None:
        """Write what the newest record calls for. Called again on resume, with the same weights."""

    @abstractmethod
    def finish(self, records: list[Record], folder: Path) -> dict[str, Any]:
        """Write the run's results, and return its summary."""
