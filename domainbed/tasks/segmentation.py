"""Source patches with masks, target patches without, and scores for whole cases."""

from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from domainbed.algorithms.batch import Minibatches
from domainbed.core.distributed import world
from domainbed.core.progress import progress_bar
from domainbed.core.seeds import seed_hash
from domainbed.datasets.scans.augmentation import AffineAugmentation, augment_intensities
from domainbed.datasets.scans.cases import Case, PreparedCase
from domainbed.datasets.scans.geometry import as_3d
from domainbed.datasets.scans.patches import PatchSampler
from domainbed.datasets.scans.splits import CasesByEnv, CaseSplits, flatten
from domainbed.evaluation import scan_metrics
from domainbed.model_selection import Record, training_domain_validation
from domainbed.models import MODEL_FILES
from domainbed.models.segmenter import Segmenter
from domainbed.reports.contours import ShownCase, plot_contours
from domainbed.reports.curves import Curve
from domainbed.reports.spreadsheets import write_csv
from domainbed.tasks.supervised import Setup, SupervisedTask


class SegmentationTask(SupervisedTask):
    metric_title = "Dice"

    def __init__(self, setup: Setup, splits: CaseSplits, domain_names: list[str]) -> None:
        validation = training_domain_validation(list(splits.validation), "dice")
        rules = {"validation": validation} if splits.validation else {}
        super().__init__(setup, rules)
        self.splits, self.domain_names = splits, domain_names
        self.segmenter = Segmenter(self.algorithm)
        self.affine = AffineAugmentation(self.hparams).to(self.runtime.device)

        parts = (splits.training, splits.validation, splits.adaptation, splits.scored)
        cases = {case.image_path: case for part in parts for case in flatten(part)}
        self._prepared = {
            path: case.prepared(self.hparams)
            for path, case in progress_bar("Preparing scans", cases.items())
        }
        self.samplers = [self._sampler(splits.training, self.hparams["foreground_fraction"])]
        if self.args["task"] == "domain_adaptation":
            self.samplers.append(self._sampler(splits.adaptation, None))
        voxels = int(np.prod(self.affine.patch))
        self.pixels_per_step = len(self.samplers) * self.hparams["batch_size"] * voxels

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

    def test_scores(self, record: Record) -> dict[str, dict[str, float]]:
        names = self.domain_names
        return {names[env]: {"dice": record[f"env{env}_in_dice"]} for env in self.splits.scored}

    def curves(self) -> list[Curve]:
        names = self.domain_names
        return [
            *(Curve(f"env{e}_out_dice", "validation", names[e], e) for e in self.splits.validation),
            *(Curve(f"env{e}_in_dice", "held out", names[e], e) for e in self.splits.scored),
        ]

    def wants_saved(self, name: str) -> bool:
        return name == MODEL_FILES["selected"] or super().wants_saved(name)  # `finish` needs it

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
        chosen = {f"{case.name} (no label)": case for case in flatten(self.splits.adaptation)[:3]}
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
