"""Starting from another run's weights, and averaging runs that share a start."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from domainbed.algorithms import Algorithm
from domainbed.core.errors import UserError
from domainbed.networks import MLP, FeatureNetwork, FrozenFeatures

Seen = dict[str, Tensor]

_FEATURIZERS = (FeatureNetwork, FrozenFeatures, MLP)
_STATISTICS = ("running_mean", "running_var")
# What must agree for weights to mean the same, in the words of the refusal.
_SHARED = {
    "start": "they did not start from the same weights; give them one --seed or one --init_from",
    "class_names": "their classes differ",
    "model_input_shape": "their input sizes differ",
    "pixel_range": "they read pixels differently",
    "frozen_backbone": "their backbones differ",
}


def joined(records: Sequence[Seen]) -> Seen:
    """The images and groups that any of these models saw."""
    return {part: torch.cat([seen[part] for seen in records]).unique() for part in records[0]}


def copy_weights(source: Algorithm, target: Algorithm, with_classifier: bool, name: str) -> None:
    """Those of the same name and shape. Counters and dual variables start afresh."""
    stored = source.state_dict()
    learned: dict[str, Tensor] = dict(target.named_parameters(remove_duplicate=False))
    learned |= {key: value for key, value in target.named_buffers() if key.endswith(_STATISTICS)}
    featurizer = next((m for m in target.modules() if isinstance(m, _FEATURIZERS)), None)
    wanted = set(featurizer.state_dict(keep_vars=True).values()) if featurizer else set()
    copied = set()
    with torch.no_grad():
        for key, tensor in learned.items():
            fits = key in stored and stored[key].shape == tensor.shape
            if fits and (with_classifier or tensor in wanted):
                copied.add(tensor.copy_(stored[key]))
    needed = set(featurizer.parameters()) if featurizer else set()
    if not copied or not needed <= copied:
        raise UserError(f"the network of {name} is not this run's, so it cannot start from there")


def copy_head(source: Algorithm, target: Algorithm, name: str) -> None:
    try:
        head = source.get_submodule("classifier").state_dict()
        target.get_submodule("classifier").load_state_dict(head)
    except (AttributeError, RuntimeError):
        raise UserError(f"the last layer of {name} does not fit this run's network") from None


def average(contents: Sequence[dict[str, Any]], names: Sequence[Path]) -> dict[str, Any]:
    """A model file with the mean weights of these."""
    first = contents[0]
    for content, name in zip(contents, names, strict=True):
        if not content.get("start") or not content.get("seen"):
            raise UserError(f"{name} does not record its start, so it cannot be averaged")
        for key, reason in _SHARED.items():
            if content.get(key) != first.get(key):
                raise UserError(f"{names[0]} and {name} cannot be averaged: {reason}")
        if _shapes(content) != _shapes(first):
            raise UserError(f"{names[0]} and {name} cannot be averaged: their networks differ")
        if content["args"].get("test_envs") != first["args"].get("test_envs"):
            raise UserError(
                f"{names[0]} and {name} cannot be averaged: they hold out other domains"
            )

    weights = {
        key: sum(content["model_dict"][key] for content in contents) / len(contents)
        if tensor.is_floating_point()
        else tensor
        for key, tensor in first["model_dict"].items()
    }
    seen = joined([content["seen"] for content in contents])
    return first | {"model_dict": weights, "seen": seen, "step": None}


def _shapes(content: dict[str, Any]) -> dict[str, torch.Size]:
    return {key: tensor.shape for key, tensor in content["model_dict"].items()}
