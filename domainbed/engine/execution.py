"""How a run was executed. That is no part of its identity, so each attempt has its own entry."""

import time
from typing import Any

from domainbed.core.distributed import world
from domainbed.engine.device import device_name
from domainbed.engine.runtime import Runtime
from domainbed.engine.steps import Stepper

Attempt = dict[str, Any]


class Execution:
    def __init__(
        self, earlier: list[Attempt], first_step: int, runtime: Runtime, stepper: Stepper
    ) -> None:
        """`earlier` are the attempts whose steps the checkpoint holds."""
        self._earlier, self._stepper, self._started = earlier, stepper, time.perf_counter()
        self._settings = {
            "first_step": first_step,
            "device": device_name(runtime.device),
            "processes": world().size,
            "precision": str(runtime.autocast_dtype or "float32").removeprefix("torch."),
            "eager": runtime.eager,
            "deterministic": runtime.deterministic,
        }

    def attempts(self) -> list[Attempt]:
        seconds = round(time.perf_counter() - self._started, 2)
        return [*self._earlier, {**self._settings, **self._stepper.path(), "seconds": seconds}]


def execution_summary(attempts: list[Attempt]) -> dict[str, Any]:
    return {"execution": attempts, "seconds": round(sum(own["seconds"] for own in attempts), 2)}
