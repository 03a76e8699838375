"""A translator as a user writes it: it draws by itself, on the host too."""

import random

import torch


def dim(images):
    return images * random.uniform(0.5, 1) * torch.rand(len(images), 1, 1, 1).to(images)
