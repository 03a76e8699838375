"""`--init_from`: another run's weights, if that run saw nothing that this one scores."""

from pathlib import Path

import numpy as np

from domainbed import models
from domainbed.algorithms import Algorithm
from domainbed.core.errors import UserError
from domainbed.datasets.splits import SplitDataset
from domainbed.evaluation.novelty import group_id, seen_by
from domainbed.models.backbone import weights_digest
from domainbed.models.starts import Seen, copy_weights


class Start:
    def __init__(self, run_dir: str, data: SplitDataset, paired: bool) -> None:
        self._name, self._data = str(Path(run_dir).expanduser()), data
        model = models.load(run_dir)
        if not isinstance(model, models.Classifier):
            raise UserError(f"--init_from needs a classifier, and {self._name} segments scans")
        if not model.seen:
            raise UserError(f"{self._name} does not record the images that it saw; train it again")
        self._model = model
        self.seen: Seen = model.seen
        self.digest = weights_digest(model.algorithm.parameters())
        self._refuse_leaks(paired)

    def _refuse_leaks(self, paired: bool) -> None:
        """What this run sees itself, such as a benchmark's copies, is no further leak."""
        data, own = self._data, seen_by(self._data)
        trained = np.setdiff1d(self.seen["train"], own["train"])
        used = np.setdiff1d(
            np.union1d(self.seen["train"], self.seen["validation"]),
            np.union1d(own["train"], own["validation"]),
        )
        used = np.union1d(used, np.setdiff1d(self.seen["adaptation"], own["adaptation"]))
        other_groups = np.setdiff1d(self.seen["groups"], own["groups"])
        for env in data.test_envs:
            members = data.members[env]
            groups = [group_id(key) for key in set(members.group_keys) if key]
            shares_groups = not paired and np.isin(groups, other_groups).any()
            if shares_groups or np.isin(data.dataset[env].content_ids, used).any():
                raise UserError(
                    f"{self._name} saw the held-out domain {members.domain}, so this run cannot "
                    "start from it"
                )
        if np.isin(own["validation"], trained).any():
            raise UserError(
                f"{self._name} was trained on this run's validation images; use its --trial_seed "
                f"({self._model.args['trial_seed']}) and holdout fraction"
            )

    def copy_into(self, algorithm: Algorithm, backbone_digest: str | None) -> None:
        """A classifier for other classes stays behind."""
        if self._model.backbone_digest != backbone_digest:
            raise UserError(f"{self._name} and this run must freeze the same backbone, or none")
        same_classes = self._model.class_names == self._data.dataset.class_names
        copy_weights(self._model.algorithm, algorithm, same_classes, self._name)
