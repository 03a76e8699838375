"""Trained models: saved in DomainBed's layout, and loaded with their preprocessing."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from domainbed import hparams_registry
from domainbed.algorithms import Algorithm, get_algorithm_class
from domainbed.core.checkpoints import load_checkpoint, save_checkpoint
from domainbed.core.errors import UserError
from domainbed.core.names import require_name
from domainbed.hyperparameters import Hparams
from domainbed.models.classifier import Classifier

if TYPE_CHECKING:
    from domainbed.models.segmenter import Segmenter

MODEL_FORMAT = 1
MODEL_FILES = {"selected": "model_selected.pkl", "last": "model.pkl"}


def save_model(
    path: Path, algorithm: Algorithm, description: dict[str, Any], record: dict[str, Any]
) -> None:
    state = algorithm.state_dict(keep_vars=True)
    # ERM's state dict names each tensor twice, and the file should hold it once.
    on_host = {id(tensor): tensor.detach().cpu() for tensor in state.values()}
    content = {
        "format": MODEL_FORMAT,
        "step": record["step"],
        "args": record["args"],
        "model_hparams": record["hparams"],
        "model_dict": {name: on_host[id(tensor)] for name, tensor in state.items()},
    }
    save_checkpoint(description | content, path)


def read_model(run_dir: str | Path, weights: str = "selected") -> dict[str, Any]:
    """What a run's model file holds."""
    path = _model_file(Path(run_dir).expanduser(), require_name(weights, MODEL_FILES, "weights"))
    content = load_checkpoint(path)
    if not isinstance(content, dict) or "model_dict" not in content:
        raise UserError(f"{path} is not a model that train saved")
    if "format" not in content:
        return _from_domainbed(content)
    if content["format"] != MODEL_FORMAT:
        raise UserError(f"{path} is not in format {MODEL_FORMAT}, the one that this version reads")
    return content


def load(run_dir: str | Path, weights: str = "selected") -> "Classifier | Segmenter":
    content = read_model(run_dir, weights)
    is_foreign = "format" not in content
    algorithm_class = get_algorithm_class(content["args"]["algorithm"])
    hparams = _former_hparams(algorithm_class) | content["model_hparams"]
    with torch.random.fork_rng(devices=[]):  # its first weights are random
        algorithm = algorithm_class(
            content["model_input_shape"],
            content["model_num_classes"],
            content["model_num_domains"],
            hparams | {"pretrained": False},  # every weight is in the file
        )
    stored = content["model_dict"]
    try:
        algorithm.load_state_dict(_fitted(stored, algorithm) if is_foreign else stored)
    except RuntimeError as error:
        raise UserError(f"the weights in {run_dir} do not fit: {str(error)[:300]}") from error
    if algorithm.TASK == "segmentation":
        from domainbed.models.segmenter import Segmenter

        segmenter = Segmenter(algorithm, content["step"])
        segmenter.training_range = content.get("training_range")
        return segmenter.eval()
    return Classifier(algorithm, content).eval()


def _former_hparams(algorithm_class: type[Algorithm]) -> Hparams:
    """For those that are newer than a file."""
    dataset = "Volumes" if algorithm_class.TASK == "segmentation" else "ImageFolder"
    declared = hparams_registry.declared_hparams(algorithm_class, dataset)
    return hparams_registry.former_values(declared)


def _model_file(run: Path, weights: str) -> Path:
    if run.is_file():
        return run
    is_ours = (run / "run.json").exists() or (run / MODEL_FILES["selected"]).exists()
    return run / MODEL_FILES[weights if is_ours else "last"]  # DomainBed keeps no other


def _from_domainbed(content: dict[str, Any]) -> dict[str, Any]:
    """Add what its files leave unsaid. They do not name their classes."""
    hparams = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in content["model_hparams"].items()
    }
    if hparams.get("resnet50_augmix"):  # it overrides resnet18 there, and small images ignore both
        hparams["resnet18"] = False
    is_photo = content["model_input_shape"][-1] == 224
    if not is_photo:
        hparams |= dict.fromkeys(("resnet18", "resnet50_augmix", "vit", "dinov2"), False)
    return content | {
        "model_hparams": hparams,
        "class_names": list(map(str, range(content["model_num_classes"]))),
        "input_range": "imagenet" if is_photo else "[0, 1]",
        "takes_pixels": len(content["model_input_shape"]) == 3,
        "step": None,
    }


def _fitted(stored: dict[str, Tensor], algorithm: Algorithm) -> dict[str, Tensor]:
    """Its files hold Fish's trial network and MBDG's translator, but not the dual variable."""
    own = {name: value for name, value in algorithm.state_dict().items() if name == "dual_var"}
    return own | {k: v for k, v in stored.items() if not k.startswith(("network_inner.", "G."))}
