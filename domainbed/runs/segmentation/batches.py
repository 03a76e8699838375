"""A step's patches: the sources', and the target's without labels or with the model's own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from domainbed.algorithms.batch import Minibatches
from domainbed.core.distributed import world
from domainbed.core.seeds import seed_hash
from domainbed.datasets.scans.patches import Patchable, PatchSampler
from domainbed.hyperparameters import Hparams
from domainbed.runs.segmentation.inputs import PatchInputs
from domainbed.runs.segmentation.self_training import SelfTraining, pseudo_batch_size


@dataclass
class Batches:
    hparams: Hparams
    seed: int
    inputs: PatchInputs
    sources: Sequence[Sequence[Patchable]]  # by domain
    unlabelled: Sequence[Sequence[Patchable]]  # empty unless the algorithm itself adapts
    self_training: SelfTraining | None

    def draw(self, step: int) -> list[np.ndarray]:
        """Three arrays of source patches; then one of unlabelled, and three of pseudo-labelled."""
        affine, count = self.inputs.affine, self.hparams["batch_size"]
        sampler = PatchSampler(
            affine.patch, affine.with_margin, self.hparams["foreground_fraction"]
        )
        random = np.random.default_rng(seed_hash(self.seed, "batch", step))
        arrays = sampler.draw(self.sources, count, random, labelled=True)
        if self.unlabelled:
            arrays += sampler.draw(self.unlabelled, count, random, labelled=False)
        if self.self_training and (cases := self.self_training.cases_at(step)):
            arrays += sampler.draw([cases], pseudo_batch_size(self.hparams), random, labelled=True)
        return arrays

    def prepare(self, *batch: Tensor) -> tuple[Minibatches, list[Tensor] | None]:
        minibatches, rest = [self.inputs.labelled(*batch[:3])], list(batch[3:])
        unlabelled = [self.inputs.unlabelled(rest.pop(0))] if self.unlabelled else None
        if rest:
            minibatches.append(self.inputs.labelled(*rest))
        return minibatches, unlabelled


def sample_patches(cases: Sequence[Patchable], patch: Sequence[int]) -> Tensor:
    """As many as there are cases, each on an organ, to try a translator on."""
    sampler, random = PatchSampler(patch, patch, foreground_fraction=1), np.random.default_rng(0)
    images, *_ = sampler.draw([cases], len(cases) * world().size, random, labelled=True)
    return torch.tensor(images, dtype=torch.get_default_dtype())
