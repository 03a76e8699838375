"""Algorithms as people write them for DomainBed: host syncs, host randomness, loose state."""

import numpy as np
import torch
import torch.nn.functional as F

from domainbed import networks
from domainbed.algorithms import ERM, Algorithm


class RunningMean:
    def __init__(self):
        self.values = {}

    def update(self, name, value):
        self.values[name] = 0.9 * self.values.get(name, 0) + 0.1 * value.detach()
        return self.values[name]


class Restless(ERM):
    def __init__(self, input_shape, num_classes, num_domains, hparams):
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.count = 0
        self.weights = np.ones(num_domains)
        self.mean = RunningMean()

    def update(self, minibatches, unlabeled=None):
        self.count += 1
        self.weights += np.random.rand(len(minibatches))
        loss = sum(
            weight * F.cross_entropy(self.network(x), y) + 0 * x.view(-1).sum()
            for weight, (x, y) in zip(self.weights, minibatches, strict=True)
        )
        gradients = torch.autograd.grad(loss, self.network.parameters(), create_graph=True)
        penalty = torch.cat([gradient.view(-1) for gradient in gradients]).square().sum()
        loss = loss / self.mean.update("loss", loss) + self.hparams["lr_x"] * penalty / self.count
        if self.count == 2:
            self.optimizer = torch.optim.Adam(self.network.parameters(), lr=0.003)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return {"loss": loss.item(), **({"penalty": penalty.item()} if self.count % 2 else {})}


class CountsUnlabeled(Algorithm):
    def __init__(self, input_shape, num_classes, num_domains, hparams):
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.featurizer = networks.Featurizer(input_shape, hparams)
        self.classifier = networks.Classifier(self.featurizer.n_outputs, num_classes)

    def update(self, minibatches, unlabeled=None):
        return {"unlabeled": sum(map(len, unlabeled or []))}

    def predict(self, x):
        return self.classifier(self.featurizer(x))


class ViewsFeatureMaps(ERM):
    def predict(self, x):
        maps = self.featurizer.conv1(x)
        return self.network(x) + 0 * maps.view(len(x), -1).sum()


class Constant(ERM):
    def predict(self, x):
        return 0 * self.network(x)
