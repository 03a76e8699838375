"""Everything that an algorithm needs in order to resume.

A state dict is not enough: algorithms keep optimizers, counters and running averages in plain
attributes. These are stored as tagged tensors and built-in values, so that reading a checkpoint
runs no code.
"""

import sys
from collections import deque
from typing import Any

import numpy as np
import torch
from torch import nn

from domainbed.core.errors import UserError

# These belong to the present attempt at a run, which may have another device or more steps.
_SET_BY_THE_RUN = {
    "hparams",
    "total_steps",
    "keep_terms_on_device",
    "is_short_of_memory",
    "autocast_dtype",
}
_NOT_STATE = {*vars(nn.Module()), "_compiled_call_impl", *_SET_BY_THE_RUN}


def training_state(algorithm: nn.Module) -> dict[str, Any]:
    weights = algorithm.state_dict()
    buffers = {name: value for name, value in algorithm.named_buffers() if name not in weights}
    return {"weights": weights, "buffers": buffers, "attributes": _pack_attributes(algorithm, ())}


def restore_state(algorithm: nn.Module, state: dict[str, Any]) -> None:
    device = next(algorithm.parameters()).device
    algorithm.load_state_dict(state["weights"])
    for name, value in state.get("buffers", {}).items():
        algorithm.get_buffer(name).copy_(value)
    _unpack(algorithm, ("object", state["attributes"]), device)


def _pack_attributes(owner: object, parents: tuple[int, ...]) -> dict[str, Any]:
    packed = {
        name: _pack(value, (*parents, id(owner)))
        for name, value in vars(owner).items()
        if name not in _NOT_STATE
    }
    return {name: value for name, value in packed.items() if value[0] != "skipped"}


def _pack(value: Any, parents: tuple[int, ...]) -> tuple[str, Any]:
    if id(value) in parents:
        return "skipped", None
    if isinstance(value, np.ndarray | np.generic):
        return "numpy", (value.tolist(), value.dtype.str)
    if isinstance(value, torch.Tensor):
        return "tensor", (value.detach(), value.device.type == "cpu")
    if value is None or type(value) in (bool, int, float, str):
        return "plain", value
    if hasattr(value, "state_dict"):
        return "stateful", value.state_dict()
    if isinstance(value, dict):
        return "dict", {key: _pack(item, parents) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return "sequence", [_pack(item, parents) for item in value]
    is_plumbing = type(value).__module__.partition(".")[0] in sys.stdlib_module_names  # a logger
    if hasattr(value, "__dict__") and not (callable(value) or is_plumbing):
        return "object", _pack_attributes(value, parents)
    return "skipped", None


def _unpack(current: Any, packed: tuple[str, Any], device: torch.device) -> Any:
    """The stored value, put into the newly built one where that exists."""
    match packed:
        case "plain", value:
            return value
        case "numpy", (values, dtype):
            return np.array(values, dtype)[()]
        case "tensor", (tensor, on_host):
            if isinstance(current, torch.Tensor) and current.requires_grad:
                current.detach().copy_(tensor)  # an optimizer holds this very tensor
                return current
            return tensor if on_host else tensor.to(device)
        case "stateful", state if current is not None:
            current.load_state_dict(state)
        case "dict", items:
            current = current if isinstance(current, dict) else {}
            current.update({k: _unpack(current.get(k), item, device) for k, item in items.items()})
        case "sequence", items:
            old = list(current or []) + [None] * len(items)
            new = [_unpack(*pair, device) for pair in zip(old, items, strict=False)]
            if isinstance(current, deque):
                return deque(new, current.maxlen)
            return tuple(new) if isinstance(current, tuple) else new
        case "object", attributes if current is not None:
            for name, item in attributes.items():
                if name not in _SET_BY_THE_RUN:  # older checkpoints hold total_steps
                    setattr(current, name, _unpack(getattr(current, name, None), item, device))
        case (("stateful" | "object"), _):
            raise UserError("cannot resume: the algorithm builds part of its state after __init__")
    return current
