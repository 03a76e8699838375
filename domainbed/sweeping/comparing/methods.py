"""The methods that are compared, and the settings that they share."""

from collections.abc import Sequence
from typing import NamedTuple

from domainbed import hparams_registry
from domainbed.algorithms import get_algorithm_class
from domainbed.core.errors import UserError
from domainbed.core.names import nearest_name
from domainbed.core.plugins import is_outside
from domainbed.datasets import get_dataset_class
from domainbed.hyperparameters import Hparams, parse_hparams
from domainbed.sweeping.grids import algorithm_name
from domainbed.sweeping.trainers import Flags
from domainbed.translators import tidy_choice


class Method(NamedTuple):
    name: str
    algorithm: str
    hparams: Hparams


def _plain(algorithm: str) -> Method:
    return Method(algorithm, algorithm, {})


# The baseline, and the control that every method with a translator must stand beside.
_ALWAYS = {
    "classification": [
        _plain("ERM"),
        Method("ERM with translated images", "ERM", {"translated_fraction": 0.5}),
    ],
    "segmentation": [
        _plain("UNet"),
        Method("UNet with translated scans", "UNet", {"translated_fraction": 0.5}),
    ],
}
_OTHERS = {
    "classification": [
        _plain("MBDG"),
        Method("ERM with SWAD", "ERM", {"swad": True}),
        _plain("CORAL"),
        _plain("GroupDRO"),
    ],
    "segmentation": [
        _plain("MBDG_UNet"),
        _plain("DANN_UNet"),
        Method("UNet with self-training", "UNet", {"self_training": True}),
    ],
}


class Recipe(NamedTuple):
    """What every method gets, unless the user says otherwise."""

    flags: Flags
    hparams: Hparams


_FOR_IMAGES = {"translator": "colour"}
_FROZEN_BACKBONE = "vit_base_patch32_clip_quickgelu_224.openai"
_VIEWS_ON_A_GPU = 4
_BACKBONE_CHOICES = ("backbone", "resnet18", "resnet50_augmix", "vit", "dinov2")
_SMALL_UNET = {
    "unet_levels": 4,
    "unet_width": 8,
    "domain_width": 8,
    "patch_voxels": 40_000,
    "lr": 0.003,
}
_LARGEST_SMALL_IMAGE = 32


def choose_recipe(dataset: str, on_gpu: bool, given: Hparams) -> Recipe:
    """`given` holds the user's hyperparameters, some of which rule a frozen backbone out."""
    dataset_class = get_dataset_class(dataset)
    if dataset_class.TASK == "segmentation":
        if on_gpu or not dataset_class.NEEDS_DATA_DIR:
            return Recipe({}, {})
        return Recipe({"steps": 600}, _SMALL_UNET)
    size = given.get("image_size")
    is_small = dataset_class.SMALL_IMAGES or (
        isinstance(size, int) and size <= _LARGEST_SMALL_IMAGE
    )
    may_freeze = not is_small and given.get("pretrained", True)
    if not given.get("freeze_backbone", may_freeze):
        return Recipe({}, _FOR_IMAGES)
    hparams: Hparams = {**_FOR_IMAGES, "freeze_backbone": True}
    if not any(map(given.get, _BACKBONE_CHOICES)):
        hparams["backbone"] = _FROZEN_BACKBONE
    if on_gpu:
        hparams["translated_views"] = _VIEWS_ON_A_GPU
    return Recipe({}, hparams)


def choose_methods(
    dataset: str, algorithms: Sequence[str], defaults: Hparams, given: Hparams
) -> list[Method]:
    """The baseline comes first. Each method gets those of the hyperparameters that it has."""
    task = get_dataset_class(dataset).TASK
    candidates = _ALWAYS[task] + ([_plain(algorithm_name(n)) for n in algorithms] or _OTHERS[task])
    methods: list[Method] = []
    known: set[str] = set()
    taken: set[str] = set()
    for name, algorithm, own in candidates:
        offered = defaults | own | given
        if "translated_fraction" not in own:  # it is the control's, and no part of the baseline
            offered.pop("translated_fraction", None)
        declared = hparams_registry.declared_hparams(algorithm, dataset, (), offered)
        known |= declared.keys()
        hparams = {key: value for key, value in offered.items() if key in declared}
        if is_outside(get_algorithm_class(algorithm)):  # it may read what it does not declare
            hparams |= {key: value for key, value in given.items() if key not in known}
        taken |= hparams.keys()
        if (algorithm, hparams) not in [(method.algorithm, method.hparams) for method in methods]:
            methods.append(Method(name, algorithm, hparams))
    if unused := sorted(given.keys() - taken):
        nearest = nearest_name(unused[0], known)
        hint = f"; did you mean {nearest!r}?" if nearest else ""
        raise UserError(f"none of the methods has the hyperparameter {unused[0]!r}{hint}")
    return methods


def user_hparams(text: str | None, translators: Sequence[str]) -> Hparams:
    given = {name.replace("-", "_"): value for name, value in parse_hparams(text).items()}
    if translators and "translator" in given:
        raise UserError("give --translators or the hyperparameter translator, and not both")
    if choice := list(translators) or given.get("translator"):
        given["translator"] = tidy_choice(choice)
    return given
