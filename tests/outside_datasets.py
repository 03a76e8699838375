"""Datasets as people write them for DomainBed."""

import os

import torch
from torch.utils.data import TensorDataset

from domainbed import datasets
from domainbed.datasets.mnist import read_embedded_digits


class Noisy(torch.utils.data.Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        return torch.randn(5) + 4 * (index % 2) - 2, index % 2


class Vectors(datasets.MultipleDomainDataset):
    ENVIRONMENTS = ("a", "b", "c")

    def __init__(self, root, test_envs, hparams):
        super().__init__()
        self.input_shape, self.num_classes = (5,), 2
        self.datasets = [Noisy() for _ in range(3)]


class Folders(datasets.MultipleEnvironmentImageFolder):
    ENVIRONMENTS = ("E", "N", "W")

    def __init__(self, root, test_envs, hparams):
        self.dir = os.path.join(root, "my imagés/")
        super().__init__(self.dir, test_envs, hparams["data_augmentation"], hparams)


class Dimmed(datasets.MultipleEnvironmentMNIST):
    ENVIRONMENTS = ("bright", "dim", "dark")

    def __init__(self, root, test_envs, hparams):
        super().__init__(root, [1, 0.6, hparams["darkest"]], self.dim, (1, 28, 28), 10)

    def read_digits(self, root):
        return (part[::50] for part in read_embedded_digits())

    def dim(self, images, labels, factor):
        return TensorDataset(images[:, None] / 255 * factor, labels)
