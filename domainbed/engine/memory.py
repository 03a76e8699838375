"""Finding out whether a step fits the GPU, before anything slow has been done."""

import copy
import gc
from collections.abc import Sequence

import torch
from torch import Tensor

from domainbed.algorithms.base import Algorithm
from domainbed.algorithms.batch import Minibatches
from domainbed.algorithms.model_based import ModelBased
from domainbed.algorithms.primal_dual import Translating
from domainbed.algorithms.registry import is_capturable
from domainbed.algorithms.scheduled import Scheduled
from domainbed.core.distributed import rehearsing, world
from domainbed.core.errors import UserError, is_out_of_memory
from domainbed.engine.runtime import Runtime, kept_generators


def require_room(
    algorithm: Algorithm,
    runtime: Runtime,
    input_shape: Sequence[int],
    batch_sizes: Sequence[int],
    unlabeled_sizes: Sequence[int] = (),
    setting: str = "batch_size",
) -> None:
    """Take two steps on noise with a copy, and set their memory aside. Sizes are this rank's."""
    # An outside algorithm's step may do anything, such as write files.
    can_rehearse = is_capturable(type(algorithm)) or isinstance(algorithm, Translating)
    if not (runtime.on_gpu and can_rehearse):
        return

    def fits() -> bool:
        try:
            with kept_generators(), rehearsing():
                batches = _noise(input_shape, batch_sizes, unlabeled_sizes, runtime.device)
                _take_steps(runtime.place(copy.deepcopy(algorithm)), *batches)
        except Exception as error:
            # A copy, or noise, can fail where the run would not. A real fault will show again.
            return not is_out_of_memory(error)
        return True

    def fits_everywhere() -> bool:
        _free_memory()
        torch.cuda.reset_peak_memory_stats()
        outcome = fits()
        if outcome:  # a run and its translator share a runtime
            runtime.step_bytes = max(runtime.step_bytes, torch.cuda.max_memory_allocated())
        _free_memory()
        return all(world().of_each_rank(outcome))

    if fits_everywhere():
        return
    if isinstance(algorithm, ModelBased):
        algorithm.is_short_of_memory = True
        if fits_everywhere():
            return
    free, total = (size / 2**30 for size in torch.cuda.mem_get_info())
    raise UserError(
        f"a step does not fit in the GPU's memory ({free:.1f} of {total:.1f} GiB are free); "
        f"lower {setting}"
    )


def _free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def _noise(
    shape: Sequence[int], sizes: Sequence[int], unlabeled_sizes: Sequence[int], device: torch.device
) -> tuple[Minibatches, list[Tensor]]:
    def images(count: int) -> Tensor:
        return torch.rand(count, *shape, device=device)

    labelled = [(images(n), torch.zeros(n, dtype=torch.int64, device=device)) for n in sizes]
    return labelled, list(map(images, unlabeled_sizes))


def _take_steps(algorithm: Algorithm, minibatches: Minibatches, unlabeled: list[Tensor]) -> None:
    if isinstance(algorithm, Translating):
        algorithm.use_translator(torch.clone)
    if isinstance(algorithm, Scheduled):
        algorithm.steps_taken = 10**9  # late phases need the most
    for _ in range(2):  # the second has the optimizer's moments to hold
        algorithm.train().update(minibatches, unlabeled or None)
