"""A segmentation run."""

import argparse
from typing import Any

from domainbed.core.errors import UserError
from domainbed.datasets import PelvicPhantom, Volumes, get_dataset_class
from domainbed.datasets.scans.planning import check_ids, plan
from domainbed.datasets.scans.splits import CasesByEnv, CaseSplits, flatten
from domainbed.runs.base import Run
from domainbed.runs.flags import data_root, read_hparams, read_schedule
from domainbed.tasks.segmentation import SegmentationTask


class SegmenterRun(Run):
    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__(args)
        if args.translated_validation or args.full_train_eval or args.selection == "translated":
            raise UserError("translated validation and --full_train_eval are for classifiers")
        self.hparams, _ = read_hparams(args)
        dataset = get_dataset_class(args.dataset)(data_root(args), args.test_envs, self.hparams)
        assert isinstance(dataset, Volumes)
        self.dataset = dataset
        self.splits = splits = CaseSplits(
            dataset.domains,
            args.test_envs,
            args.trial_seed,
            args.holdout_fraction,
            args.uda_holdout_fraction,
        )
        self._check_splits()

        dataset.fingerprint()
        self.hparams |= plan(flatten(splits.training), self.hparams)
        for cases in dataset.domains:
            for case in cases:
                check_ids(case, self.hparams)
        if args.target_supervised:
            splits.training |= self._labelled_adaptation_cases()
        shape = (1, *self.hparams["patch_size"][::-1])
        self.build(
            shape, len(self.hparams["organs"]) + 1, len(splits.training), read_schedule(args)
        )

    def _check_splits(self) -> None:
        if self.args.selection == "validation" and not self.splits.validation:
            raise UserError(
                "there are too few source cases for validation; raise --holdout_fraction, or use "
                "--selection last"
            )
        if self.args.task == "domain_adaptation" and not self.splits.adaptation:
            raise UserError("adaptation has no unlabelled scans; raise --uda_holdout_fraction")

    def _labelled_adaptation_cases(self) -> CasesByEnv:
        labelled = {
            env: [case for case in cases if case.mask_path]
            for env, cases in self.splits.adaptation.items()
        }
        if not (self.args.uda_holdout_fraction and any(labelled.values())):
            raise UserError(
                "--target_supervised needs labelled target cases that are not scored; set them "
                "aside with --uda_holdout_fraction"
            )
        return {env: cases for env, cases in labelled.items() if cases}

    @property
    def _setting(self) -> str:
        if self.args.target_supervised:
            return "target-supervised upper bound: trained on other target cases' labels"
        if self.args.task != "domain_adaptation":
            return "source only: no target image was used"
        if self.args.uda_holdout_fraction:
            return "not transductive: adapted on target images other than the scored ones"
        return "transductive: the scored images were also seen, without labels, in training"

    def task(self) -> SegmentationTask:
        adapts = self.args.task == "domain_adaptation"
        provenance = {
            "metric": "dice",
            "synthetic": isinstance(self.dataset, PelvicPhantom),
            "setting": self._setting,
            "transductive": adapts and not self.args.uda_holdout_fraction,
            "target_supervised": self.args.target_supervised,
            **{name: self.hparams[name] for name in ("organs", "spacing", "patch_size")},
            "surface_tolerance_mm": self.hparams["surface_tolerance_mm"],
        }
        return SegmentationTask(self.setup({}, provenance), self.splits, self.dataset.domain_names)

    def print_plan(self) -> None:
        super().print_plan()
        hparams = self.hparams
        print(
            f"Organs {', '.join(hparams['organs'])}; patches of {hparams['patch_size']} voxels "
            f"of {hparams['spacing']} mm"
        )
        if isinstance(self.dataset, PelvicPhantom):
            print(f"These scans are synthetic: {self.dataset.root}")

    def print_scores(self, summary: dict[str, Any]) -> None:
        if not summary["test"]:
            print("The target has no labels to score; look at contours.png")
            return
        print(f"Setting: {summary['setting']}")
        for domain, scores in summary["test"].items():
            for name, score in {f"Held-out {domain}": scores, **scores["organs"]}.items():
                if score["dice"] is not None:
                    print(
                        f"{'' if score is scores else '  '}{name}: Dice {score['dice']:.3f}, "
                        f"HD95 {score['hd95_mm']:.1f} mm, "
                        f"surface Dice {score['surface_dice']:.3f}, missed {score['missed']}"
                    )
