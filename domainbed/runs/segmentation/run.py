"""Source patches with masks, target patches without, and scores for whole cases."""

from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import numpy as np
from torch import Tensor, nn

from domainbed.algorithms.batch import Minibatches
from domainbed.config import TrainConfig
from domainbed.core.distributed import world
from domainbed.core.errors import UserError
from domainbed.core.metrics import DICE, HD95, SURFACE_DICE
from domainbed.core.progress import progress_bar
from domainbed.core.seeds import seed_hash
from domainbed.datasets import PelvicPhantom
from domainbed.datasets.scans.augmentation import AffineAugmentation, augment_intensities
from domainbed.datasets.scans.cases import Case, PreparedCase
from domainbed.datasets.scans.geometry import as_3d
from domainbed.datasets.scans.patches import PatchSampler
from domainbed.datasets.scans.splits import CasesByEnv, flatten
from domainbed.engine.runtime import Runtime
from domainbed.evaluation import scan_metrics
from domainbed.model_selection import Record, mean, training_domain_validation
from domainbed.models import MODEL_FILES
from domainbed.models.segmenter import Segmenter
from domainbed.reports.contours import ShownCase, plot_contours
from domainbed.reports.curves import Curve
from domainbed.reports.spreadsheets import write_csv
from domainbed.runs.base import Run
from domainbed.runs.segmentation.data import ScanData

_DICE_OF_NOTHING = 0.05


class SegmentationRun(Run[TrainConfig]):
    metrics = (DICE, HD95, SURFACE_DICE)

    def __init__(self, config: TrainConfig, runtime: Runtime) -> None:
        super().__init__(config, runtime)
        config.refuse(
            "is for classifiers",
            "translated_validation",
            "full_train_eval",
            "selection_metric",
            "init_from",
        )
        if config.selection == "translated":
            raise UserError("--selection translated is for classifiers")
        self.steps, self.checkpoint_freq = config.schedule
        self.selection = str(config.selection)

        self.data = ScanData(config, self.hparams)
        self.dataset, self.splits = self.data.dataset, self.data.splits
        self.domain_names = self.dataset.domain_names
        self.hparams |= self.data.planned_hparams
        validation = training_domain_validation(list(self.splits.validation), DICE.name)
        self.rules = {"validation": validation} if self.splits.validation else {}
        shape = (self.data.dataset.num_channels, *self.hparams["patch_size"][::-1])
        self.build(shape, len(self.hparams["organs"]) + 1, len(self.splits.training))

    def start(self) -> Self:
        super().start()
        self.segmenter = Segmenter(self.algorithm)
        self.affine = AffineAugmentation(self.hparams).to(self.runtime.device)

        splits = self.splits
        parts = (splits.training, splits.validation, splits.adaptation, splits.scored)
        cases = {case.image_path: case for part in parts for case in flatten(part)}
        self._prepared = {
            path: case.prepared(self.hparams)
            for path, case in progress_bar("Preparing scans", cases.items())
        }
        self.samplers = [self._sampler(splits.training, self.hparams["foreground_fraction"])]
        if self.config.adapts:
            self.samplers.append(self._sampler(splits.adaptation, None))
        voxels = int(np.prod(self.affine.patch))
        self.pixels_per_step = len(self.samplers) * self.hparams["batch_size"] * voxels
        return self

    def prepared(self, case: Case) -> PreparedCase:
        return self._prepared[case.image_path]

    def _sampler(self, split: CasesByEnv, foreground_fraction: float | None) -> PatchSampler:
        domains = [list(map(self.prepared, cases)) for cases in split.values()]
        return PatchSampler(
            domains, self.affine.patch, self.affine.with_margin, foreground_fraction
        )

    def fetch(self, step: int) -> tuple[Tensor, ...]:
        random = np.random.default_rng(seed_hash(self.seed, "batch", step))
        halves = [sampler.draw(self.hparams["batch_size"], random) for sampler in self.samplers]
        return tuple(self.runtime.upload(array) for half in halves for array in half)

    def prepare(self, *batch: Tensor) -> tuple[Minibatches, list[Tensor] | None]:
        """Both halves are augmented alike, or the augmentation would give the domain away."""
        source, source_classes, *targets = batch
        dtype = self.affine.half_patch_mm.dtype
        images, classes = self.affine(source.to(dtype), source_classes)
        labelled = augment_intensities(images, self.hparams), classes[:, 0].long()
        moved = [self.affine(target.to(dtype))[0] for target in targets]
        return [labelled], [augment_intensities(target, self.hparams) for target in moved] or None

    def modules_to_compile(self) -> list[nn.Module]:
        return list(self.algorithm.children())

    def scores(self, step: int) -> Record:
        """On the model's grid, which is quick. The summary's scores are on each scan's own."""
        splits = {"out": self.splits.validation, "in": self.splits.scored}
        return {
            f"env{env}_{name}_dice": self._quick_dice(cases)
            for name, split in splits.items()
            for env, cases in split.items()
        }

    def _quick_dice(self, cases: list[Case]) -> float:
        def score_case(case: PreparedCase) -> list[scan_metrics.Row]:
            predicted = self.segmenter.classes_on_model_grid(case.array("image"))
            return [
                {
                    "organ": name,
                    "dice": scan_metrics.dice(predicted == k, case.array("classes") == k),
                }
                for k, name in enumerate(self.segmenter.organs, start=1)
            ]

        by_case = world().map(list(map(self.prepared, cases)), score_case)
        rows = [row for case_rows in by_case for row in case_rows]
        score = scan_metrics.mean_over_organs(rows, "dice")
        return 1.0 if score is None else score  # nothing there, and nothing predicted

    def score_keys(self) -> list[str]:
        return [curve.key for curve in self.curves()]

    def test_keys(self) -> dict[str, dict[str, str]]:
        names = self.domain_names
        return {names[env]: {DICE.name: f"env{env}_in_dice"} for env in self.splits.scored}

    def validation_loss(self) -> float:
        return 1 - mean(list(map(self._quick_dice, self.splits.validation.values())))

    def has_learned(self, record: Record) -> bool:
        dice = self.rules["validation"].score(record) if self.rules else None
        return dice is None or dice > _DICE_OF_NOTHING

    def curves(self) -> list[Curve]:
        names = self.domain_names
        return [
            *(Curve(f"env{e}_out_dice", "validation", names[e], e) for e in self.splits.validation),
            *(Curve(f"env{e}_in_dice", "held out", names[e], e) for e in self.splits.scored),
        ]

    def needs_model(self, name: str) -> bool:
        return name == MODEL_FILES["selected"]

    def save_inputs(self, folder: Path) -> None:
        super().save_inputs(folder)
        self.data.save(folder)

    def model_description(self) -> dict[str, Any]:
        return super().model_description() | self.data.description()

    def notes(self) -> list[str]:
        return self.data.notes()

    def declaration(self) -> dict[str, Any]:
        config, declared = self.config, super().declaration()
        declared["conditions"]["organs"] = self.hparams["organs"]
        return (
            declared
            | self.data.summary()
            | {
                "synthetic": isinstance(self.dataset, PelvicPhantom),
                "setting": self._setting(),
                "transductive": config.adapts and not config.uda_holdout_fraction,
                "target_supervised": config.target_supervised,
                **{name: self.hparams[name] for name in ("organs", "spacing", "patch_size")},
                "surface_tolerance_mm": self.hparams["surface_tolerance_mm"],
            }
        )

    def _setting(self) -> str:
        if self.config.target_supervised:
            return "target-supervised upper bound: trained on other target cases' labels"
        if not self.config.adapts:
            return "source only: no target image was used"
        if self.config.uda_holdout_fraction:
            return "not transductive: adapted on target images other than the scored ones"
        return "transductive: the scored images were also seen, without labels, in training"

    def print_plan(self) -> None:
        super().print_plan()
        hparams = self.hparams
        print(
            f"Organs {', '.join(hparams['organs'])}; patches of {hparams['patch_size']} voxels "
            f"of {hparams['spacing']} mm"
        )
        if isinstance(self.dataset, PelvicPhantom):
            print(f"These scans are synthetic: {self.dataset.root}")

    def score_lines(self, summary: dict[str, Any]) -> list[str]:
        if not summary["test"]:
            return ["There are no held-out labels to score; look at contours.png"]
        lines = [f"Setting: {summary['setting']}"]
        for domain, scores in summary["test"].items():
            by_organ = {f"  {organ}": own for organ, own in scores["organs"].items()}
            for name, score in {f"Held-out {domain}": scores, **by_organ}.items():
                if score["dice"] is not None:
                    lines.append(
                        f"{name}: Dice {score['dice']:.3f}, HD95 {score['hd95_mm']:.1f} mm, "
                        f"surface Dice {score['surface_dice']:.3f}, missed {score['missed']}"
                    )
        return lines

    def finish(self, records: list[Record], folder: Path) -> dict[str, Any]:
        summary = super().finish(records, folder)
        self.load_selected(folder)
        cases = [(env, case) for env, cases in self.splits.scored.items() for case in cases]
        scored = [
            (case, self._score_case(env, case)) for env, case in progress_bar("Scoring", cases)
        ]
        rows = [row for _, case_rows in scored for row in case_rows]
        if rows:
            write_csv(folder / "cases.csv", rows)
        for name in summary["test"]:
            own = [row for row in rows if row["domain"] == name]
            summary["test"][name] = scan_metrics.summarise(own) | {
                "cases": len(own) // len(self.segmenter.organs),
                "organs": {
                    organ: scan_metrics.summarise([row for row in own if row["organ"] == organ])
                    for organ in self.segmenter.organs
                },
            }
        self._plot_contours(scored, folder / "contours.png")
        return summary

    def _score_case(self, env: int, case: Case) -> list[scan_metrics.Row]:
        image, tolerance = case.read_image(), self.hparams["surface_tolerance_mm"]
        truth = case.read_classes(image, self.segmenter.organs)
        predicted = self.segmenter.classes(image).reshape(truth.shape)
        spacing = as_3d(image).GetSpacing()[::-1]
        return [
            {"domain": self.domain_names[env], "case": case.name, "organ": organ}
            | scan_metrics.score_organ(predicted == index, truth == index, spacing, tolerance)
            for index, organ in enumerate(self.segmenter.organs, start=1)
        ]

    def _plot_contours(self, scored: list[tuple[Case, list[scan_metrics.Row]]], path: Path) -> None:
        """The best, median and worst case; with no target labels, the first three."""
        ranked = [
            (mean, f"{rows[0]['domain']}/{case.name}, Dice {mean:.2f}", case)
            for case, rows in scored
            if (mean := scan_metrics.mean_over_organs(rows, "dice")) is not None
        ]
        ranked.sort(key=itemgetter(0))
        unscored = self.splits.adaptation or self.splits.validation or self.splits.training
        chosen = {f"{case.name} (not scored)": case for case in flatten(unscored)[:3]}
        if ranked:
            places = {"Best": ranked[-1], "Median": ranked[len(ranked) // 2], "Worst": ranked[0]}
            chosen = {f"{place}: {title}": case for place, (_, title, case) in places.items()}
        shown = []
        for title, case in chosen.items():
            image = self.prepared(case).array("image")
            truth = self.prepared(case).array("classes") if case.mask_path else None
            shown.append(
                ShownCase(title, image, self.segmenter.classes_on_model_grid(image), truth)
            )
        plot_contours(shown, list(self.segmenter.organs), self.hparams["spacing"], path)
