"""From the trainer's flags to a finished run."""

import argparse
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from domainbed import hparams_registry
from domainbed.algorithms import ModelBased, algorithm_name
from domainbed.core.distributed import world
from domainbed.core.errors import UserError
from domainbed.core.files import cache_folder, taking_turns
from domainbed.core.transcript import transcript
from domainbed.datasets import wilds_package
from domainbed.engine.task import Schedule
from domainbed.hyperparameters import Hparams, parse_hparams
from domainbed.runs.classifier import ImageRun
from mbdg_wilds import stand_in
from mbdg_wilds.data import WILDS, OfficialSplits
from mbdg_wilds.recipes import STAND_IN_HPARAMS, STAND_IN_TRANSLATOR
from mbdg_wilds.task import WildsTask, training_parts

# wilds' and the original trainer's ImageNet weights are torchvision's V1.
_ARCHITECTURES = {
    "densenet": "densenet121.tv_in1k",
    "resnet18": "resnet18.tv_in1k",
    "resnet50": "resnet50.tv_in1k",
}
_HPARAM_BY_FLAG = {
    "optim": "optimizer",
    "lr": "lr",
    "momentum": "momentum",
    "weight_decay": "weight_decay",
    "pretrained": "pretrained",
    "mbdg_gamma": "mbdg_gamma",
    "mbdg_dual_step_size": "mbdg_dual_step_size",
    "dual_var_init_val": "mbdg_dual_init",
    "mbdg_static_lam_dist": "mbdg_lam_dist",
    "mbdg_num_steps": "mbdg_num_translations",
    "model_path": "mbdg_model_path",
    "munit_config_path": "mbdg_config_path",
}
_FROM_RECIPE = {"lr_g": "lr", "lr_d": "lr", "weight_decay_g": "weight_decay"}  # DANN's
_ORIGINAL_DEFAULTS = {"mbdg_gamma": 0.1, "mbdg_dual_step_size": 0.01, "mbdg_lam_dist": 0.5}
# Of --hparams: what the flags decide, or the official recipe leaves out.
_NOT_HPARAMS = {"batch_size", "backbone", "class_balanced", "data_augmentation", "lars", "swad"}
_LIKE_DATASET = "Debug224"  # declares the hyperparameters of large images, and no others


class WildsRun(ImageRun):
    data: OfficialSplits
    # The batch size that counts is the global one, which is among the hyperparameters.
    PLACES = ImageRun.PLACES | {
        *("data_root", "download", "results_path", "logging_root", "log_interval", "batch_size"),
        *("model_path", "munit_config_path", "distributed", "dist_backend", "local_rank"),
    }

    def __init__(self, args: argparse.Namespace) -> None:
        given, self._argv = vars(args).pop("given"), vars(args).pop("argv")
        args.algorithm = algorithm_name(vars(args).pop("train_alg"))
        vars(args).update(
            output_dir=args.results_path,
            seed=args.trial_index,
            task="domain_generalization",
            selection="validation",
            skip_model_save=False,
            save_model_every_checkpoint=False,
        )
        super().__init__(args, args.dist_backend)
        if self.algorithm_class.TASK != "classification":
            raise UserError(f"{args.algorithm} is not a classifier")
        if args.distributed and world().size == 1:
            raise UserError("--distributed needs several processes; start it with dist_launch.sh")
        typed = self._read_hparams(given)
        self.data = OfficialSplits(self._load_dataset(), args.trial_index)
        self.dataset = self.data.dataset
        self.find_translator(typed if issubclass(self.algorithm_class, ModelBased) else None)
        if self.supply and args.delta_dim not in (None, self.supply.style_dim):
            raise UserError(f"--delta-dim differs from the config's {self.supply.style_dim}")
        if not args.translator_only:
            self._build()

    def _build(self) -> None:
        args, images = self.args, len(self.data.whole("train"))
        parts = len(training_parts(self.data, self.algorithm_class))
        self.hparams["batch_size"] = args.batch_size * world().size // parts
        images_per_step = self.hparams["batch_size"] * parts
        if not 0 < images_per_step <= images:
            raise UserError(
                f"the global batch must hold from {parts} (one for each domain) to "
                f"{images} images (the training split)"
            )
        epoch = images // images_per_step
        self.build_classifier(parts, Schedule(args.n_epochs * epoch, epoch, args.seed))

    def _read_hparams(self, given: list[str]) -> Hparams:
        """Sets `hparams`, and returns those that flags decided."""
        args, names = self.args, (self.args.algorithm, _LIKE_DATASET)
        defaults = hparams_registry.default_hparams(*names)
        typed = hparams_registry.checked_hparams(*names, parse_hparams(args.hparams))
        if clashes := sorted(typed.keys() & {*_NOT_HPARAMS, *_HPARAM_BY_FLAG.values()}):
            raise UserError(f"{clashes[0]} cannot be set through --hparams here; see --help")
        flags = {"backbone": _ARCHITECTURES.get(args.architecture.lower(), args.architecture)}
        for flag, name in _HPARAM_BY_FLAG.items():
            if name in defaults and getattr(args, flag) is not None:
                flags[name] = getattr(args, flag)
            elif flag in given:  # the launchers pass every setting to every algorithm
                print(f"Note: {args.algorithm} does not use --{flag.replace('_', '-')}")
        for name, general in _FROM_RECIPE.items():
            if name in defaults:
                flags[name] = flags[general]
        if args.stand_in and "mbdg_model_path" in defaults and not args.model_path:
            flags.setdefault("mbdg_config_path", STAND_IN_TRANSLATOR)
        typed = hparams_registry.checked_hparams(*names, flags) | typed
        recipe = {name: value for name, value in _ORIGINAL_DEFAULTS.items() if name in defaults}
        recipe |= {"freeze_bn": False, "data_augmentation": False}
        self.hparams = defaults | recipe | (STAND_IN_HPARAMS if args.stand_in else {}) | typed
        return typed

    def _load_dataset(self) -> WILDS:
        args = self.args
        root = stand_in.build(args.dataset) if args.stand_in else Path(args.data_root).expanduser()
        turn = taking_turns(cache_folder() / "wilds", "downloading")
        with turn if args.download else nullcontext():
            source = wilds_package.open_dataset(
                args.dataset, root, args.split_scheme, args.download
            )
        return WILDS(source, args.image_size, args.short_epoch)

    def task(self) -> WildsTask:
        setup, translator = self.classifier_setup(
            {
                "synthetic": self.args.stand_in,
                "split_scheme": self.args.split_scheme,
                "replay": ["-m", "mbdg_wilds", *self._argv, "--results-path", "replay"],
            }
        )
        return WildsTask(setup, self.data, translator)

    def execute(self) -> dict[str, Any]:
        if self.args.translator_only:
            if self.supply is None:
                raise UserError(f"{self.args.algorithm} needs no translator")
            return self.supply.obtain()[1]
        if self.args.logging_root is None:
            return super().execute()
        with transcript(Path(self.args.logging_root).expanduser()):
            return super().execute()

    def print_plan(self) -> None:
        args, schedule = self.args, self.schedule
        print(
            f"{args.algorithm} on {'a synthetic stand-in for ' * args.stand_in}{args.dataset} "
            f"({world().size} x {self.runtime.device.type}): {args.n_epochs} epoch(s) of "
            f"{schedule.checkpoint_freq} steps"
        )

    def score_lines(self, summary: dict[str, Any]) -> list[str]:
        metric, synthetic = summary["metric"], "synthetic " * summary["synthetic"]
        score = summary["test"]["test"][metric]
        return [f"Epoch {summary['epoch']}, {metric} on the {synthetic}OOD test set: {score:.1%}"]
