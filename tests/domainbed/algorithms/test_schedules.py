"""Warm-up, cosine decay and AdamW."""

import math

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from domainbed.algorithms import ERM
from domainbed.algorithms.descent import make_optimizer, scale_learning_rates
from domainbed.algorithms.schedules import has_constant_rate
from domainbed.core.checkpoints import load_checkpoint, save_checkpoint
from domainbed.engine.state import restore_state, training_state
from domainbed.engine.steps import Stepper
from domainbed.hparams_registry import default_hparams
from tests.emulated_graphs import emulate_graphs
from tests.helpers import CLASSIFIERS, assert_identical
from tests.outside_algorithms import ViewsFeatureMaps
from tests.toy_task import ToyTask, take_steps

SCHEDULED = {"lr_schedule": "cosine", "warmup_steps": 4}
FACTORS = [0.25, 0.5, 0.75, 1, *((1 + math.cos(math.pi * k / 8)) / 2 for k in range(8))]


def factors_used(task):
    """For each step, what every group of every optimizer that stepped had of its full rate."""
    stepper, used = Stepper(task), []

    def note(optimizer, *_):
        for group in optimizer.param_groups:
            used[-1].append(float(group["lr"] / group.get("initial_lr", group["lr"])))

    with register_optimizer_step_pre_hook(note):
        for step in range(task.steps):
            used.append([])
            stepper(step)
    return used


@pytest.mark.parametrize(
    ("name", "kind"), [*((name, None) for name in CLASSIFIERS), ("ERM", ViewsFeatureMaps)]
)
def test_every_optimizer_of_every_classifier_follows_the_schedule(name, kind):
    for used, factor in zip(
        factors_used(ToyTask(name, kind, 4, **SCHEDULED)), FACTORS, strict=True
    ):
        assert used == pytest.approx([factor] * max(len(used), 1))


@pytest.mark.parametrize(
    ("name", "optimizer"), [("MBDG", "adamw"), ("DANN", "adam"), ("EQRM", "sgd"), ("MLDG", "adam")]
)
def test_a_replayed_and_resumed_run_follows_it_too(name, optimizer, monkeypatch, tmp_path):
    whole, stopped, resumed = (ToyTask(name, optimizer=optimizer, **SCHEDULED) for _ in range(3))
    expected = take_steps(Stepper(whole))
    emulate_graphs(monkeypatch)
    take_steps(Stepper(stopped), range(2))
    save_checkpoint(training_state(stopped.algorithm), tmp_path / "state.pt")
    restore_state(resumed.algorithm, load_checkpoint(tmp_path / "state.pt"))
    assert take_steps(stepper := Stepper(resumed), range(2, 12)) == expected[2:]
    assert stepper.path() == {"compiled": False, "graphs": True, "fallbacks": []}
    assert_identical(resumed.algorithm.state_dict(), whole.algorithm.state_dict())


def test_it_multiplies_a_decay_that_the_run_applies():
    task = ToyTask("ERM", **SCHEDULED)

    def prepare(*batch):
        scale_learning_rates(task.algorithm.optimizer, torch.tensor(0.5))
        return ToyTask.prepare(task, *batch)

    task.prepare = prepare
    assert [used for (used,) in factors_used(task)] == pytest.approx([f / 2 for f in FACTORS])


def test_an_outside_algorithm_keeps_its_own_meaning_of_warmup_steps():
    class WarmsUpItsPenalty(ERM):
        def objective(self, minibatches):
            return {"loss": super().objective(minibatches)["loss"] / self.hparams["warmup_steps"]}

    assert factors_used(ToyTask("ERM", WarmsUpItsPenalty, warmup_steps=4)) == [[1]] * 12


def test_only_a_cosine_depends_on_the_length_of_the_run():
    hparams = default_hparams("ERM", "Debug28")
    assert has_constant_rate(hparams | {"warmup_steps": 9})
    assert not has_constant_rate(hparams | SCHEDULED)
    assert not has_constant_rate({"cosine_decay": True})


def test_adamw_decays_weights_apart_from_their_gradient():
    weights = torch.ones(1, requires_grad=True)
    optimizer = make_optimizer([weights], {"optimizer": "adamw", "lr": 0.1, "weight_decay": 0.5})
    weights.grad = torch.zeros(1)
    optimizer.step()
    assert weights.item() == pytest.approx(0.95)
