"""Making one of timm's models. timm is imported late, because that takes a second."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from domainbed.core.errors import UserError
from domainbed.core.names import require_name


def create_model(
    name: str, sides: Sequence[int], pretrained: bool, fit_patches: bool
) -> tuple[Any, tuple[int, ...]]:
    """The model without its last layer, and the sides of the images that it is built for."""
    import timm

    options: dict[str, Any] = {"num_classes": 0}
    if ":" not in name:  # hf-hub: and local-dir: names are timm's to judge
        known = timm.list_pretrained() if "." in name else timm.list_models()
        name = require_name(name, known, "backbone")
        weights_file = "model.safetensors"
        if name.endswith(".openai"):  # timm would ask for a pickle
            weights_file = "open_clip_model.safetensors"
            options["pretrained_cfg_overlay"] = {"hf_hub_filename": weights_file}
        if pretrained:
            _announce_download(name, weights_file)
    with torch.device("meta"):
        outline = timm.create_model(name)
    sides = _in_whole_patches(sides, outline) if fit_patches else tuple(sides)
    if "img_size" in inspect.signature(type(outline)).parameters:
        options["img_size"] = sides
    try:
        with _quiet_hub():
            return timm.create_model(name, pretrained=pretrained, **options), sides
    except (OSError, RuntimeError) as error:
        raise UserError(
            f'cannot load {name} (set "pretrained": false to train it from scratch): {error}'
        ) from error


def _in_whole_patches(sides: Sequence[int], network: nn.Module) -> tuple[int, ...]:
    """Rounded up. A network that starts by cutting patches drops the pixels that are left over."""
    first = next((layer for layer in network.modules() if isinstance(layer, nn.Conv2d)), None)
    if first is None or first.kernel_size != first.stride or any(first.padding):
        return tuple(sides)
    return tuple(side + -side % patch for side, patch in zip(sides, first.stride, strict=False))


def _announce_download(name: str, weights_file: str) -> None:
    import timm
    from huggingface_hub import try_to_load_from_cache

    repository = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)
    if repository and not try_to_load_from_cache(repository, weights_file):
        print(f"Downloading the weights of {name}", flush=True)


@contextmanager
def _quiet_hub() -> Iterator[None]:
    """Without a network, the hub retries for most of a minute, and would report every try."""
    from huggingface_hub import logging

    logger = logging.get_logger()
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
