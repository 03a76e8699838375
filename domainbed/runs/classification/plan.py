"""Which images a classifier's run scores, and by which metrics."""

import numpy as np

from domainbed.config import TrainConfig
from domainbed.core.errors import UserError
from domainbed.core.metrics import ACCURACY, AUROC, BALANCED_ACCURACY, Metric
from domainbed.datasets.splits import Split, SplitDataset
from domainbed.runs.classification.scoring import has_unequal_classes

TRAINING_SPLIT_SAMPLE = 1024
METRICS = {metric.name: metric for metric in (ACCURACY, BALANCED_ACCURACY, AUROC)}


def check_splits(data: SplitDataset, config: TrainConfig) -> None:
    for split in data.validation_splits:
        if not len(split):
            raise UserError(
                f"the training domain {data.dataset.domain_names[split.env]} has too few "
                "images for a validation split; add images or raise --holdout_fraction"
            )
    if config.adapts and not data.uda_splits:
        raise UserError("adaptation has no unlabelled images; raise --uda_holdout_fraction")
    if config.selection_metric == AUROC.name:
        for split in [*data.validation_splits, *(data.in_splits[k] for k in data.test_envs)]:
            if len(np.unique(data.labels(split))) < 2:
                name = data.dataset.domain_names[split.env]
                raise UserError(f"AUROC needs two classes among the scored images of {name}")


def choose_metrics(data: SplitDataset, selecting: str, is_benchmark: bool) -> list[Metric]:
    """With unequal classes, accuracy never stands alone. A benchmark is judged as a whole."""
    labels = [domain.labels for domain in data.dataset.datasets]
    if is_benchmark:
        labels = [np.concatenate(labels)]
    names = [selecting, ACCURACY.name]
    if any(map(has_unequal_classes, labels)):
        names.append(BALANCED_ACCURACY.name)
    return [METRICS[name] for name in dict.fromkeys(names)]


def scored_splits(data: SplitDataset, full_train_eval: bool) -> dict[str, Split]:
    """By their names in DomainBed's records."""
    sample = None if full_train_eval else TRAINING_SPLIT_SAMPLE
    splits = {f"env{k}_uda": split for k, split in enumerate(data.uda_splits)}
    for env, (inside, out) in enumerate(zip(data.in_splits, data.out_splits, strict=True)):
        splits[f"env{env}_in"] = inside if env in data.test_envs else inside.first(sample)
        splits[f"env{env}_out"] = out
    return {name: split for name, split in splits.items() if len(split)}
