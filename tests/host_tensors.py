"""Finding what a CUDA graph cannot capture, by taking a step on the meta device.

That device stands for the GPU, so any tensor on the CPU is on the host.
"""

from contextlib import contextmanager
from unittest.mock import Mock

import torch
from torch._C import DispatchKey
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from domainbed.algorithms.descent import optimizers_of
from domainbed.algorithms.scheduled import Scheduled
from tests.emulated_graphs import waits_for_the_device

_COPIES = {"to", "_to_copy", "copy_"}
_OPAQUE = {
    *_COPIES,
    "convolution",
    "convolution_backward",
}  # these hand over to the device's library
_COMPOSITE = DispatchKey.CompositeExplicitAutograd, DispatchKey.CompositeImplicitAutograd


def _tensors(values):
    return list(filter(torch.is_tensor, tree_leaves(values)))


class _NoHostData(TorchFunctionMode):
    """On the meta device these skip their copy from the host, so no operator shows it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        if name in ("tensor", "as_tensor", "new_tensor"):
            data = args[1] if name == "new_tensor" else args[0]
            assert torch.is_tensor(data), f"{name} copies from the host"
        if name in ("__getitem__", "__setitem__"):
            indices = args[1] if isinstance(args[1], tuple) else args[1:2]
            assert not any(isinstance(own, list) for own in indices), "a list is on the host"
        return function(*args, **(kwargs or {}))


@contextmanager
def no_host_tensors():
    with _NoHostData(), _NoHostOperands():
        yield


class _NoHostOperands(TorchDispatchMode):
    """It also runs the C++ inside composite operators, which can make host tensors of its own."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, inputs = operation.__name__.split(".")[0], _tensors((args, kwargs))
        assert not waits_for_the_device(operation, args), f"{operation} waits for the device"
        outputs = self._run(operation, name, args, kwargs or {})
        devices = {tensor.device.type for tensor in inputs + _tensors(outputs)}
        if torch.Tag.nondeterministic_seeded in operation.tags:
            assert "cpu" not in devices, f"{operation} draws on the host"
        if len(devices) > 1:
            # A kernel takes a host scalar by value, but a copy reads the host's memory.
            are_scalars = not any(tensor.is_cpu and tensor.dim() for tensor in inputs)
            assert are_scalars, f"{operation} reads a host tensor"
            assert name not in _COPIES, f"{operation} copies a host tensor"
        return outputs

    def _run(self, operation, name, args, kwargs):
        if name == "_sample_dirichlet":  # it has a CUDA kernel, but none for the meta device
            return torch.empty_like(args[0])
        if name == "remainder":  # its inner call has no form that Python can repeat
            return operation(*args, **kwargs)
        has_kernel = operation.has_kernel_for_dispatch_key
        composite = next(filter(has_kernel, _COMPOSITE), None)
        if (
            composite is None
            or has_kernel(DispatchKey.CUDA)
            or name in _OPAQUE
            or operation.is_view
        ):
            return operation(*args, **kwargs)
        with self:
            return operation._op_dk(composite, *args, **kwargs)


def _is_ours(value):
    return type(value).__module__.startswith("domainbed") and hasattr(value, "__dict__")


def _move_to_meta(owner, seen):
    """Its modules and tensors. A module's plain tensors stay behind, as they would in a run."""
    seen.add(id(owner))
    for name, value in list(vars(owner).items()):
        if isinstance(value, torch.nn.Module):
            value.to("meta")
        elif torch.is_tensor(value):
            vars(owner)[name] = value.to("meta")
        elif id(value) not in seen and _is_ours(value):
            _move_to_meta(value, seen)


def assert_no_host_tensors(task, steps):
    """The optimizers are torch's own, and are left to the emulated graphs."""
    batches, algorithm = [task.fetch(step) for step in steps], task.algorithm
    torch.__future__.set_swap_module_params_on_conversion(True)  # optimizers keep their parameters
    try:
        _move_to_meta(task, set())
    finally:
        torch.__future__.set_swap_module_params_on_conversion(False)
    algorithm.keep_terms_on_device = True
    for optimizer in optimizers_of(algorithm):
        optimizer.step = Mock()
        for group in optimizer.param_groups:
            group["capturable"] = True
    for step, batch in zip(steps, batches, strict=True):
        if isinstance(algorithm, Scheduled):
            algorithm.steps_taken = step
        batch = [tensor.to("meta") for tensor in batch]
        with no_host_tensors():
            algorithm.update(*task.prepare(*batch))
