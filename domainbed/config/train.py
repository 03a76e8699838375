"""The flags of `train`."""

from dataclasses import dataclass

from domainbed.config import readers
from domainbed.config.base import Role, flag
from domainbed.config.shared import DataConfig, RunConfig


@dataclass(frozen=True, kw_only=True)
class TrainConfig(RunConfig, DataConfig):
    COMMAND = "domainbed.scripts.train"

    hparams_seed: int = flag(
        0, readers.seed, "0 gives the default hyperparameters; others a random draw", Role.SEARCHED
    )
    steps: int | None = flag(
        None, readers.positive, "training steps (default: the dataset's)", Role.CONDITION
    )
    checkpoint_freq: int | None = flag(
        None, readers.positive, "steps between evaluations and checkpoints (default: the dataset's)"
    )
    task: str = flag(
        "domain_generalization",
        readers.one_of("domain_generalization", "domain_adaptation"),
        "domain_generalization (default), or domain_adaptation, under which the algorithm also "
        "gets unlabelled held-out images",
        Role.CONDITION,
    )
    uda_holdout_fraction: float = flag(
        0,
        readers.fraction,
        "the share of each held-out in-split that is set aside as unlabelled images",
        Role.CONDITION,
    )
    target_supervised: bool = flag(
        False,
        readers.switch,
        "segmentation's upper bound: also train on the labels of the cases set aside",
        Role.CONDITION,
    )
    init_from: str | None = flag(
        None,
        readers.path,
        "a classifier's run, whose selected weights this one starts from",
        Role.PLACE,
    )
    folds: int | None = flag(
        None,
        readers.whole(2, 1000),
        "scans: cut the source patients into so many folds, in place of --holdout_fraction",
        Role.SPLIT | Role.CONDITION,
    )
    fold: int = flag(0, readers.whole(0), "the fold that validates, from 0", Role.SPLIT)
    selection: str | None = flag(
        None,
        readers.one_of("validation", "translated", "last"),
        "which checkpoint is the result: validation, translated or last (default: translated for "
        "model-based classifiers, last for DANN_UNet, otherwise validation)",
    )
    selection_metric: str = flag(
        "acc",
        readers.one_of("acc", "balanced_acc", "auroc"),
        "what selects and scores a classifier: acc (default), balanced_acc or auroc",
        Role.CONDITION,
    )
    translated_validation: bool = flag(
        False, readers.switch, "record the translated validation score for any algorithm"
    )
    full_train_eval: bool = flag(
        False, readers.switch, "score the training domains' whole in-splits, and not a fixed sample"
    )

    @property
    def schedule(self) -> tuple[int, int]:
        """`steps` and `checkpoint_freq`, once the config is resolved."""
        assert self.steps
        assert self.checkpoint_freq
        return self.steps, self.checkpoint_freq

    @property
    def adapts(self) -> bool:
        return self.task == "domain_adaptation"

    @property
    def scores_translations(self) -> bool:
        return self.translated_validation or self.selection == "translated"
