"""What a translator saw, and whether that keeps it out of a run."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from domainbed.core.catalog import PROVENANCE_UNKNOWN
from domainbed.core.errors import UserError
from domainbed.datasets.splits import SplitDataset

RECORD_FORMAT = 1


def record_of(data: SplitDataset) -> dict[str, Any]:
    """Stored inside the checkpoint, where copying the file cannot lose it."""
    return {
        "format": RECORD_FORMAT,
        "dataset": type(data.dataset).__name__,
        "domains": [data.dataset.domain_names[env] for env in data.train_envs],
        "trial_seed": data.trial_seed,
        "image_ids": torch.from_numpy(data.ids(data.training_splits)),
    }


def check_provenance(record: dict[str, Any] | None, data: SplitDataset, path: Path) -> str:
    """Refuse a translator that saw what this run holds out. Otherwise, say what it saw."""
    if record is None:
        return PROVENANCE_UNKNOWN
    if record["format"] != RECORD_FORMAT:
        raise UserError(f"the translator {path} is from a newer version of this package")
    dataset, seen = data.dataset, record["image_ids"].numpy()
    # A file can lie in two domains; seeing the training domain's copy is no leak.
    beyond_training = np.setdiff1d(seen, data.ids(data.training_splits))
    for env in data.test_envs:
        name = dataset.domain_names[env]
        by_name = record["dataset"] == type(dataset).__name__ and name in record["domains"]
        if by_name or np.isin(dataset[env].ids, beyond_training).any():
            raise UserError(
                f"the translator {path} saw images of the held-out domain {name} "
                f"(it was trained on {', '.join(record['domains'])}, trial {record['trial_seed']})"
            )
    if np.isin(data.ids(data.validation_splits), beyond_training).any():
        raise UserError(
            f"the translator {path} saw this run's validation images; use its --trial_seed "
            f"({record['trial_seed']}) and holdout fraction, or train another"
        )
    return f"in-splits of {record['dataset']} {', '.join(record['domains'])}"
