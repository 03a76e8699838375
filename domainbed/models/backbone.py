"""A frozen, pretrained backbone. Runs and model files name its weights, and hold no copy."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from domainbed import networks
from domainbed.core.errors import UserError
from domainbed.core.files import (
    cache_folder,
    listing_digest,
    short_digest,
    taking_turns,
    write_json,
)
from domainbed.hyperparameters import Hparams

_NETWORK_SETTINGS = ("backbone", "resnet18", "resnet50_augmix", "vit", "dinov2", "fit_patches")
_USUAL_SIDE = 224
_LARGEST_OWN_SIDE = 384  # DINOv2 ends its training at 518 px, and is evaluated at 224


def weights_digest(tensors: Iterable[Tensor]) -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:16]


def _timm_config(name: str) -> dict[str, Any]:
    """Empty for a name that timm does not list: building the network then says why."""
    import timm

    source, _, place = name.partition(":")
    if source == "local-dir" and (file := Path(place, "config.json")).is_file():
        return json.loads(file.read_bytes()).get("pretrained_cfg", {})
    if source in ("hf-hub", "hf_hub"):
        return timm.models.load_model_config_from_hf(place)[0]
    is_listed = name in timm.list_pretrained() or name in timm.list_models()
    config = timm.get_pretrained_cfg(name) if is_listed else None
    return config.to_dict() if config else {}


def own_side(hparams: Hparams) -> int:
    """The size of the images that the backbone was trained on."""
    name = networks.backbone_name((3, _USUAL_SIDE, _USUAL_SIDE), hparams)
    side = _timm_config(name).get("input_size", [_USUAL_SIDE])[-1]
    return side if side <= _LARGEST_OWN_SIDE else _USUAL_SIDE


class FrozenBackbone:
    """The network is loaded only when used: a run on cached features needs just its digest."""

    def __init__(self, input_shape: Sequence[int], hparams: Hparams) -> None:
        self._input_shape = tuple(input_shape)
        self._settings = {name: hparams.get(name) for name in _NETWORK_SETTINGS}
        self.name = networks.backbone_name(input_shape, hparams)
        if self.name in networks.OWN_BACKBONES:
            raise UserError(f"{self.name} has no pretrained weights to freeze; name a backbone")

    @cached_property
    def network(self) -> nn.Module:
        """From images as a dataset normalises them, to features."""
        with torch.random.fork_rng(devices=[]):
            network = networks.Featurizer(self._input_shape, self._settings)
        return network.requires_grad_(False).eval()

    @property
    def digest(self) -> str:
        """Stands for the weights, the network and its preprocessing."""
        return self._facts["digest"]

    @property
    def width(self) -> int:
        return self._facts["width"]

    @cached_property
    def _facts(self) -> dict[str, Any]:
        if not (files := self._weight_files()):
            return self._measure()
        key = repr((self.name, self._input_shape, self._settings, listing_digest(files, Path())))
        note = cache_folder() / "features" / "backbones" / f"{short_digest(key.encode())}.json"
        with taking_turns(note.parent, f"loading {self.name}"):
            try:
                return json.loads(note.read_bytes())
            except (FileNotFoundError, ValueError):
                write_json(note, facts := self._measure())
                return facts

    def _measure(self) -> dict[str, Any]:
        config = _timm_config(self.name)
        weights = weights_digest(self.network.state_dict().values())
        # Weights do not tell a GELU from a QuickGELU, but the architecture's name does.
        architecture = config.get("architecture"), bool(self._settings["vit"])
        preprocessing = config.get("mean"), config.get("std"), bool(self._settings["fit_patches"])
        key = json.dumps([weights, architecture, self._input_shape, preprocessing])
        return {"digest": short_digest(key.encode()), "width": self.network.n_outputs}

    def _weight_files(self) -> list[str]:
        """Those that are on this machine already."""
        from huggingface_hub import try_to_load_from_cache

        source, _, place = self.name.partition(":")
        if source == "local-dir":
            return sorted(str(path) for path in Path(place).glob("*") if path.is_file())
        if not (repository := _timm_config(self.name).get("hf_hub_id")):
            return []
        names = ("model.safetensors", "open_clip_model.safetensors", "pytorch_model.bin")
        found = (try_to_load_from_cache(repository, name) for name in names)
        return [file for file in found if isinstance(file, str)]

    def description(self) -> dict[str, Any]:
        """What a model file holds in place of the weights."""
        return {"name": self.name, "input_shape": self._input_shape, "digest": self.digest}


def load_backbone(description: dict[str, Any], hparams: Hparams) -> nn.Module:
    backbone = FrozenBackbone(description["input_shape"], hparams)
    if backbone.digest != description["digest"]:
        raise UserError(
            f"the weights of {backbone.name} are not those that this model was trained on"
        )
    return backbone.network
