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
from domainbed.models.segmenter import Segmenter

_ROUNDS = 3


class SelfTraining:
    """A checkpoint holds the weights that made the labels, which are smaller than the labels."""

    def __init__(
        self, segmenter: Segmenter, domains: Sequence[Sequence[Patchable]], steps: int
    ) -> None:
        self._segmenter, self._unlabelled = segmenter, domains
        self._relabel_at = {steps * (_ROUNDS + done) // (2 * _ROUNDS) for done in range(_ROUNDS)}
        self._teacher: dict[str, Tensor] | None = None
        self._labelled: list[list[PseudoLabelledCase]] = []

    def domains_at(self, step: int) -> list[list[PseudoLabelledCase]]:
        """The cases to learn from at this step, by domain. None in the first half."""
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
        """Each domain keeps its own most confident cases, or the hardest would be left out."""
        self._segmenter.eval()
        with torch.compiler.set_stance("force_eager"):
            labelled = [world().map(cases, self._label) for cases in self._unlabelled]
        self._segmenter.train()
        share, self._labelled = self._segmenter.hparams["self_training_cases"], []
        for cases in labelled:
            cases.sort(key=attrgetter("confidence"), reverse=True)
            self._labelled.append(cases[: math.ceil(share * len(cases))])

    def _label(self, case: Patchable) -> PseudoLabelledCase:
        segmenter = self._segmenter
        probabilities = segmenter.probabilities(case.array("image")).cpu().numpy()
        classes = segmenter.without_islands(probabilities.argmax(0).astype("uint8"))
        return pseudo_label(case, probabilities, classes, segmenter.hparams["self_training_voxels"])
