"""What `Stepper` needs of a task, on synthetic images and with no run around it."""

import torch

from benchmarks.inputs import switching_at
from domainbed.algorithms import ModelBased, get_algorithm_class
from domainbed.engine.device import CPU
from domainbed.engine.runtime import Runtime, seed_everything
from domainbed.hparams_registry import default_hparams
from domainbed.networks import FeatureNetwork


class ToyTask:
    seed, steps, pixels_per_step, is_capturable = 0, 12, 1, True

    def __init__(self, name="MBDG", kind=None, side=8, eager=False, **hparams):
        """`kind` is a subclass of the named algorithm."""
        small = {"cnn_width": 16, "mlp_width": 16} | switching_at(5, name)
        hparams = default_hparams(name, "Debug28") | small | hparams
        self.runtime, self.shape = Runtime(CPU, eager), (3, side, side)
        seed_everything("weights")
        kind = kind or get_algorithm_class(name)
        self.algorithm = self.runtime.place(kind(self.shape, 3, 2, hparams))
        self.algorithm.total_steps = self.steps
        if isinstance(self.algorithm, ModelBased):
            self.algorithm.use_translator(lambda x: x + torch.randn_like(x))

    def fetch(self, step):
        return torch.rand(8, *self.shape), torch.randint(3, (8,))

    def prepare(self, images, labels):
        return list(zip(images.chunk(2), labels.chunk(2), strict=True)), None

    def modules_to_compile(self):
        return [part for part in self.algorithm.modules() if isinstance(part, FeatureNetwork)]

    def after_step(self):
        pass


def take_steps(stepper, steps=range(ToyTask.steps)):
    return [{name: float(term) for name, term in stepper(step).items()} for step in steps]
