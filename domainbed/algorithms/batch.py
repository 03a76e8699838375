"""A step's minibatches, joined: as images, or as the features of all processes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from domainbed.core.distributed import world

Minibatches = Sequence[tuple[Tensor, Tensor]]
Network = Callable[[Tensor], Tensor]


def join(minibatches: Minibatches) -> tuple[Tensor, Tensor]:
    images, labels = zip(*minibatches, strict=True)
    return torch.cat(images), torch.cat(labels)


def stack(minibatches: Minibatches) -> tuple[Tensor, Tensor]:
    """Indexed by domain and then item, with every domain cut to the smallest."""
    size = min(len(labels) for _, labels in minibatches)
    images, labels = ([part[:size] for part in parts] for parts in zip(*minibatches, strict=True))
    return torch.stack(images), torch.stack(labels)


def one_hot(indices: Tensor, count: int) -> Tensor:
    """torch's own reads the indices on the host, and returns integers."""
    matches = indices[:, None] == torch.arange(count, device=indices.device)
    return matches.to(torch.get_default_dtype())


def group_numbers(sizes: Sequence[int], device: torch.device) -> Tensor:
    return torch.cat([torch.full((size,), k, device=device) for k, size in enumerate(sizes)])


def same_pairs(values: Tensor) -> Tensor:
    """[i, j] is true where two different items share a value."""
    positions = torch.arange(len(values), device=values.device)
    return (values[:, None] == values) & (positions[:, None] != positions)


@dataclass(frozen=True)
class DomainBatch:
    """The global batch, whole on every process: any function of it is exact under torchrun."""

    features: Tensor
    labels: Tensor
    sizes: list[int]  # of each training domain
    target_features: list[Tensor]  # of each unlabelled domain
    classifier: Network

    @classmethod
    def gather(
        cls,
        featurizer: Network,
        classifier: Network,
        minibatches: Minibatches,
        unlabeled: Sequence[Tensor] = (),
    ) -> Self:
        images, labels = zip(*minibatches, strict=True)
        features = world().gather(featurizer(torch.cat([*images, *unlabeled])))
        sizes, target_sizes = ([len(x) * world().size for x in xs] for xs in (images, unlabeled))
        source, *targets = features.split([sum(sizes), *target_sizes])
        return cls(source, world().gather(torch.cat(labels)), sizes, targets, classifier)

    @cached_property
    def logits(self) -> Tensor:
        return self.classifier(self.features)

    @cached_property
    def losses(self) -> Tensor:
        """Each item's cross-entropy."""
        return F.cross_entropy(self.logits, self.labels, reduction="none")

    @cached_property
    def risks(self) -> Tensor:
        """Each domain's mean cross-entropy."""
        return self.domain_means(self.losses)

    @cached_property
    def domains(self) -> Tensor:
        """Each item's domain."""
        return group_numbers(self.sizes, self.labels.device)

    @cached_property
    def membership(self) -> Tensor:
        """[domain, item] is 1 where the item belongs to the domain, and otherwise 0."""
        return one_hot(self.domains, len(self.sizes)).T

    def by_domain(self, values: Tensor) -> Sequence[Tensor]:
        return values.split(self.sizes)

    def domain_means(self, values: Tensor) -> Tensor:
        return torch.stack([part.mean(0) for part in self.by_domain(values)])
