"""Source patches with masks, target patches without, and scores for whole cases."""

import math
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

from torch import Tensor, nn

from domainbed.algorithms import MBDG_UNet
from domainbed.algorithms.batch import Minibatches
from domainbed.algorithms.primal_dual import Translating
from domainbed.config import TrainConfig
from domainbed.core.distributed import world
from domainbed.core.errors import UserError
from domainbed.core.metrics import DICE, HD95, SURFACE_DICE
from domainbed.core.progress import progress_bar
from domainbed.datasets import PelvicPhantom
from domainbed.datasets.scans.cases import PreparedCase
from domainbed.datasets.scans.recipe import PRESETS
from domainbed.datasets.scans.splits import CasesByEnv, flatten
from domainbed.datasets.scans.tailoring import tailor
from domainbed.engine.runtime import Runtime
from domainbed.evaluation.scan_scores import describe_scores, summarise_cases
from domainbed.model_selection import Record, mean, training_domain_validation
from domainbed.models import MODEL_FILES
from domainbed.models.segmenter import Segmenter
from domainbed.reports.curves import Curve
from domainbed.reports.spreadsheets import write_csv
from domainbed.runs.base import Run
from domainbed.runs.segmentation.batches import Batches, sample_patches
from domainbed.runs.segmentation.data import ScanData
from domainbed.runs.segmentation.inputs import PatchInputs
from domainbed.runs.segmentation.scoring import quick_dice, rows_of, save_contours, score_cases
from domainbed.runs.segmentation.self_training import SelfTraining, pseudo_batch_size
from domainbed.runs.translation import RunTranslator
from domainbed.translators import Context

_DICE_OF_NOTHING = 0.05
_SHEET_PATCHES = 4


class SegmentationRun(Run[TrainConfig]):
    metrics = (DICE, HD95, SURFACE_DICE)
    self_training: SelfTraining | None = None

    @classmethod
    def complete(cls, config: TrainConfig) -> TrainConfig:
        preset = PRESETS.get(config.hparams["preset"], {})
        if config.hparams["intensity_window"]:
            preset = preset | {"normalisation": config.hparams["normalisation"]}
        hparams = {name: preset.get(name, value) for name, value in config.hparams.items()}
        config = replace(config, hparams=MappingProxyType(hparams | config.user_hparams))
        if config.hparams["self_training"]:
            # Source validation could prefer a checkpoint from before self-training began.
            selection = config.selection if "selection" in config.given else "last"
            return replace(config, task="domain_adaptation", selection=selection)
        return config

    @classmethod
    def can_adapt(cls, config: TrainConfig) -> bool:
        return super().can_adapt(config) or config.hparams["self_training"]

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
        if self.hparams["self_training"]:
            world().local_size(pseudo_batch_size(self.hparams), "half of batch_size")
        self.steps, self.checkpoint_freq = config.schedule
        self.selection = str(config.selection)

        self.data = ScanData(config, self.hparams)
        self.dataset, self.splits = self.data.dataset, self.data.splits
        self.domain_names = self.dataset.domain_names
        self.hparams |= self.data.planned_hparams
        sources = [own for env, own in self.splits.training.items() if env not in config.held_out]
        self.hparams |= tailor(sources, self.hparams)
        validation = training_domain_validation(list(self.splits.validation), DICE.name)
        self.rules = {"validation": validation} if self.splits.validation else {}
        shape = (self.data.dataset.num_channels, *self.hparams["patch_size"][::-1])
        if "translator" in self.hparams:
            context = Context(dict(config.hparams), shape, holds_pixels=False)
            cases = [case.prepared(self.hparams) for case in sources[0][:_SHEET_PATCHES]]
            self.translation = RunTranslator(context, sample_patches(cases, shape[1:]), runtime)
        self.build(shape, len(self.hparams["organs"]) + 1, len(self.splits.training))

    def start(self) -> Self:
        super().start()
        hparams, splits = self.hparams, self.splits
        translator = self.translation.translator if self.translation else None
        self.segmenter = Segmenter(self.algorithm)
        inputs = PatchInputs(hparams, self.runtime.device, translator)
        if isinstance(self.algorithm, Translating):
            self.algorithm.use_translator(inputs.translate)
        if isinstance(self.algorithm, MBDG_UNet):
            self.algorithm.warp = inputs.warp

        sources = list(self._prepared(splits.training).values())
        targets = list(self._prepared(splits.adaptation).values()) if self.config.adapts else []
        unlabelled = targets if super().can_adapt(self.config) else []
        if hparams["self_training"]:
            cases = [case for domain in targets for case in domain]
            self.self_training = SelfTraining(self.segmenter, cases, self.steps)
        self.batches = Batches(hparams, self.seed, inputs, sources, unlabelled, self.self_training)
        self._scored = {
            "out": self._prepared(splits.validation),
            "in": self._prepared(splits.scored),
        }
        patches = hparams["batch_size"] * (2 if self.config.adapts else 1)
        self.pixels_per_step = patches * math.prod(hparams["patch_size"])
        return self

    def _prepared(self, split: CasesByEnv) -> dict[int, list[PreparedCase]]:
        return {
            env: [case.prepared(self.hparams) for case in progress_bar("Preparing scans", cases)]
            for env, cases in split.items()
        }

    def fetch(self, step: int) -> tuple[Tensor, ...]:
        return tuple(map(self.runtime.upload, self.batches.draw(step)))

    def prepare(self, *batch: Tensor) -> tuple[Minibatches, list[Tensor] | None]:
        return self.batches.prepare(*batch)

    def state(self) -> dict[str, Any]:
        return super().state() | (self.self_training.state() if self.self_training else {})

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if self.self_training:
            self.self_training.restore(state)

    def modules_to_compile(self) -> list[nn.Module]:
        return list(self.algorithm.children())

    def scores(self, step: int) -> Record:
        """On the model's grid, which is quick. The summary's scores are on each scan's own."""
        return {
            f"env{env}_{name}_dice": quick_dice(self.segmenter, cases)
            for name, split in self._scored.items()
            for env, cases in split.items()
        }

    def score_keys(self) -> list[str]:
        return [curve.key for curve in self.curves()]

    def test_keys(self) -> dict[str, dict[str, str]]:
        names = self.domain_names
        return {names[env]: {DICE.name: f"env{env}_in_dice"} for env in self.splits.scored}

    def validation_loss(self) -> float:
        return 1 - mean([quick_dice(self.segmenter, own) for own in self._scored["out"].values()])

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
        for organ, aliases in (hparams["organ_aliases"] or {}).items():
            print(f"  {organ} is also found as {', '.join(aliases)}")
        print(
            f"Normalised by {hparams['intensity_window'] or hparams['normalisation']}; islands "
            f"are removed from {', '.join(hparams['one_piece_organs']) or 'no organ'}"
        )
        if isinstance(self.dataset, PelvicPhantom):
            print(f"These scans are synthetic: {self.dataset.root}")

    def score_lines(self, summary: dict[str, Any]) -> list[str]:
        if not summary["test"]:
            return ["There are no held-out labels to score; look at contours.png"]
        lines = [f"Setting: {summary['setting']}"]
        for domain, scores in summary["test"].items():
            lines += describe_scores(f"Held-out {domain}", scores)
        return lines

    def finish(self, records: list[Record], folder: Path) -> dict[str, Any]:
        summary = super().finish(records, folder)
        self.load_selected(folder)
        splits, scored = self.splits, []
        for env, cases in splits.scored.items():
            own = score_cases(self.segmenter, cases)
            summary["test"][self.domain_names[env]] = summarise_cases(rows_of(own))
            scored += own
        if scored:
            write_csv(folder / "cases.csv", rows_of(scored))
        others = flatten(splits.adaptation or splits.validation or splits.training)
        save_contours(self.segmenter, scored, others, folder / "contours.png")
        return summary
