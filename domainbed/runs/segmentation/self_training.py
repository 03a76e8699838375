"""Self-training: in a run's second half, its predictions for the target scans are labels too."""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor

from domainbed.core.distributed import world
from domainbed.datasets.scans.patches import Patchable
from domainbed.datasets.scans.pseudo_labels import PseudoLabelledCase, pseudo_label
from domainbed.hyperparameters import Hparams
from domainbed.models.segmenter import Segmenter

_ROUNDS = 3


def pseudo_batch_size(hparams: Hparams) -> int:
    """Half that of the sources. With more, the model learns its own mistakes."""
    return math.ceil(hparams["batch_size"] / 2)


class SelfTraining:
    """A checkpoint holds the weights that made the labels, which are smaller than the labels."""

    def __init__(self, segmenter: Segmenter, cases: Sequence[Patchable], steps: int) -> None:
        self._segmenter, self._unlabelled = segmenter, cases
        self._relabel_at = {steps * (_ROUNDS + done) // (2 * _ROUNDS) for done in range(_ROUNDS)}
        self._teacher: dict[str, Tensor] | None = None
        self._labelled: list[PseudoLabelledCase] = []

    def cases_at(self, step: int) -> list[PseudoLabelledCase]:
        """The cases to learn from at this step: the most confident ones, and none at first."""
        if step in self._relabel_at:
            self._teacher = self._weights()
            self._relabel()
        return self._labelled

    def state(self) -> dict[str, Any]:
        return {"teacher": self._teacher}

    def restore(self, state: dict[str, Any]) -> None:
        self._teacher = state["teacher"]
        if self._teacher is not None:
            student = self._weights()
            self._segmenter.load_state_dict(self._teacher)
            self._relabel()
            self._segmenter.load_state_dict(student)

    def _weights(self) -> dict[str, Tensor]:
        return {name: value.cpu().clone() for name, value in self._segmenter.state_dict().items()}

    def _relabel(self) -> None:
        self._segmenter.eval()
        with torch.compiler.set_stance("force_eager"):
            cases = world().map(self._unlabelled, self._label)
        self._segmenter.train()
        cases.sort(key=attrgetter("confidence"), reverse=True)
        share = self._segmenter.hparams["self_training_cases"]
        self._labelled = cases[: math.ceil(share * len(cases))]

    def _label(self, case: Patchable) -> PseudoLabelledCase:
        segmenter = self._segmenter
        probabilities = segmenter.probabilities(case.array("image"))
        classes, threshold = (
            segmenter.cleaned(probabilities),
            segmenter.hparams["self_training_voxels"],
        )
        return pseudo_label(case, probabilities.cpu().numpy(), classes, threshold)
