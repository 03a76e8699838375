"""`--init_from`: another run's weights, if that run saw nothing that this one scores."""

from pathlib import Path

import numpy as np

from domainbed import models
from domainbed.algorithms import Algorithm
from domainbed.core.errors import UserError
from domainbed.datasets.splits import SplitDataset
from domainbed.evaluation.novelty import group_id, seen_by
from domainbed.models.backbone import FrozenBackbone, weights_digest
from domainbed.models.starts import Seen, copy_head, copy_weights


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
        same_classes = self._model.class_names == self._data.dataset.class_names
        if self._model.backbone_digest and not backbone_digest:
            self._copy_head(algorithm, same_classes)
        elif self._model.backbone_digest == backbone_digest:
            copy_weights(self._model.algorithm, algorithm, same_classes, self._name)
        else:
            raise UserError(f"this run freezes a backbone, so {self._name} must freeze the same")

    def _copy_head(self, algorithm: Algorithm, same_classes: bool) -> None:
        """Linear probing, then fine-tuning (Kumar et al. 2022): the backbone starts as it was."""
        hparams, head = algorithm.hparams, self._model.algorithm
        own = hparams["pretrained"] and FrozenBackbone(self._data.dataset.input_shape, hparams)
        if not (own and own.digest == self._model.backbone_digest and same_classes):
            raise UserError(
                f"{self._name} has a frozen backbone, so this run needs the same backbone, "
                "image_size and classes"
            )
        if head.hparams["adapter_width"]:
            raise UserError(f"{self._name} has an adapter, which only a frozen backbone can take")
        copy_head(head, algorithm, self._name)
