"""Translators as users write them: they draw by themselves, and may mix a batch's images."""

import random

import torch


def dim(images):
    return images * random.uniform(0.5, 1) * torch.rand(len(images), 1, 1, 1).to(images)


def blend(images):
    return (images + images.roll(1, 0)) / 2
