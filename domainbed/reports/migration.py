"""What a run declares about itself, for runs that declared less: version 1's and DomainBed's."""

from typing import Any

from domainbed.config import Role, TrainConfig
from domainbed.core import catalog
from domainbed.core.metrics import ACCURACY, DICE, HD95, SURFACE_DICE, Metric
from domainbed.model_selection import Record

Summary = dict[str, Any]

# Version 1 counted edge voxels, where the published metric measures area. They are never mixed.
SURFACE_DICE_OF_VOXELS = Metric("surface_dice_of_voxels", "surface Dice by edge voxels (version 1)")
_WILDS_METRICS = {"acc_avg": "average accuracy", "acc_worst_region": "worst-region accuracy"}
_BACKBONE_SWITCHES = ("resnet18", "resnet50_augmix", "vit", "freeze_bn")
_SEARCHED_FLAGS = ("hparams_seed", "stain_jitter", "lr_decay")
_CONDITIONS = (
    *("task", "holdout_fraction", "uda_holdout_fraction", "target_supervised", "n_epochs"),
    *("pretrained", "cnn_width", "image_size", "organs", "swad"),
    *("stand_in", "short_epoch", "split_scheme"),
)


def in_todays_terms(summary: Summary, records: list[Record]) -> Summary:
    """`summary` is empty for one of DomainBed's runs."""
    if "metrics" in summary:
        return summary
    args, hparams = records[-1]["args"], records[-1]["hparams"]
    settings = args | hparams
    conditions = {name: settings[name] for name in _CONDITIONS if name in settings}
    if not summary:
        summary = _of_domainbed(settings)
        conditions["steps"] = args.get("steps")
    elif "n_epochs" not in args:
        planned = summary.get("swad", {}).get("planned_steps")
        conditions["steps"] = planned or records[-1]["step"] + 1
        conditions |= _former_split_flags()
    if summary.get("translator") and args["algorithm"] in catalog.MODEL_BASED:
        conditions["translator"] = "munit"
    searched = {name: args[name] for name in _SEARCHED_FLAGS if name in args}
    known = {"domains": _domains(args["dataset"], records[0]), "fixed_inputs": {}} | summary
    return known | _scores(known, args) | {"conditions": conditions, "searched": searched}


def column_name(metric: Metric) -> str:
    """In the cases.csv of a run that has this metric."""
    return SURFACE_DICE.name if metric == SURFACE_DICE_OF_VOXELS else metric.name


def _of_domainbed(settings: dict[str, Any]) -> Summary:
    backbone = "+".join(filter(settings.get, _BACKBONE_SWITCHES))
    return {"written_by": "DomainBed", "backbone": backbone}


def _domains(dataset: str, record: Record) -> list[str]:
    count = sum(key.endswith("_out_acc") for key in record)
    return list(catalog.DOMAINS.get(dataset) or (f"env{env}" for env in range(count)))


def _former_split_flags() -> dict[str, Any]:
    """Version 1 split without regard to groups and copies."""
    flags = TrainConfig.flags().items()
    return {
        k: own.former for k, own in flags if own.role & Role.SPLIT and own.former != own.default
    }


def _scores(summary: Summary, args: dict[str, Any]) -> Summary:
    """The metrics, and where the records keep them."""
    main, names = summary.get("metric", ACCURACY.name), list(summary["domains"])
    held_out = args.get("test_envs", [])
    training = [env for env in range(len(names)) if env not in held_out]
    validation = {"validation": [f"env{env}_out_{main}" for env in training]}
    test = summary.get("test", {})
    if main == ACCURACY.name:
        metrics = [ACCURACY]
        validation["translated"] = [f"env{env}_out_translated_{main}" for env in training]
    elif main == DICE.name:
        metrics, test = [DICE, HD95, SURFACE_DICE_OF_VOXELS], _with_surface_dice_renamed(test)
    else:
        metrics = [Metric(k, _WILDS_METRICS.get(k, k)) for k in dict.fromkeys([main, "acc_avg"])]
        validation = {"validation": [f"val/{main}"]}
    is_translated = summary.get("selection") == "translated validation"
    return {
        "metrics": [metric._asdict() for metric in metrics],
        "follows_protocol": main == ACCURACY.name,
        "rule": "translated" if is_translated else "validation",
        "validation_keys": validation,
        "test_keys": {names[env]: {main: f"env{env}_in_{main}"} for env in held_out},
        "test": test,
    }


def _with_surface_dice_renamed(scores: Any) -> Any:
    if not isinstance(scores, dict):
        return scores
    names = {SURFACE_DICE.name: SURFACE_DICE_OF_VOXELS.name}
    return {names.get(k, k): _with_surface_dice_renamed(value) for k, value in scores.items()}
