import math

import pytest
import timm
import torch

from domainbed.datasets import Debug28
from domainbed.datasets.splits import SplitDataset
from domainbed.engine.runtime import Runtime
from domainbed.engine.steps import Stepper
from domainbed.runs.munit.run import MunitRun
from domainbed.runs.munit.training import MunitTraining
from munit import load_config


def make_task(config, dataset=None):
    data = SplitDataset(dataset or Debug28("", [0], {}), [0])
    return MunitRun(data, MunitTraining(data, config).config, Runtime(torch.device("cpu")), seed=0)


@pytest.mark.parametrize("value", [0, 255])
def test_constant_images_give_ordinary_gradients(tiny_config, value):
    config, dataset = load_config(tiny_config), Debug28("", [0], {})
    config.gen.update(n_downsample=2, n_res=4)
    for domain in dataset:
        domain.images[:] = value
    take_step = Stepper(task := make_task(config, dataset))
    for step in range(5):
        assert all(map(math.isfinite, take_step(step).values()))
        assert max(p.grad.abs().max() for p in task.algorithm.generators.parameters()) < 1e4


@pytest.mark.parametrize("shared", [True, False])
def test_every_loss_trains_every_layer(tiny_config, monkeypatch, shared):
    stand_in = torch.nn.ModuleDict(
        {"features": torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.MaxPool2d(2))}
    )
    monkeypatch.setattr(timm, "create_model", lambda *args, **options: stand_in)
    config = load_config(tiny_config)
    config.update(shared_generator=shared, recon_x_cyc_w=1, vgg_w=1, weight_decay=0)
    config.dis.gan_type = "nsgan"
    task = make_task(config)
    before = {k: v.clone() for k, v in task.algorithm.named_parameters() if k.endswith("weight")}
    terms = Stepper(task)(0)
    assert set(terms) == {"loss", "discriminator"} | {k[:-2] for k in config if k.endswith("_w")}
    after = task.algorithm.state_dict()
    unmoved = [key for key, weights in before.items() if torch.equal(weights, after[key])]
    assert unmoved == ["perception.layers.0.weight"]


@pytest.mark.parametrize(
    ("policy", "factors"),
    [("step", [1, 1, 0.5, 0.5]), ("constant", [1] * 4), ("cosine", [1, 0.8536, 0.5, 0.1464])],
)
def test_learning_rate_policies(tiny_config, policy, factors):
    config = load_config(tiny_config)
    config.update(lr_policy=policy, step_size=2)
    take_step = Stepper(task := make_task(config))
    for step, factor in enumerate(factors):
        take_step(step)
        rate = task.algorithm.generator_optimizer.param_groups[0]["lr"].item()
        assert rate == pytest.approx(1e-4 * factor, rel=1e-3)
