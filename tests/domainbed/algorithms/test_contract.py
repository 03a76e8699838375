"""What every classifier in the registry must do, at its default settings and at drawn ones."""

import json
import math

import pytest
import torch

from benchmarks.inputs import switching_at
from domainbed.algorithms import ALGORITHMS, IGA, ModelBased, get_algorithm_class
from domainbed.core.catalog import ALGORITHM_ORDER
from domainbed.core.checkpoints import load_checkpoint, save_checkpoint
from domainbed.core.seeds import seed_hash
from domainbed.engine.runtime import seed_everything
from domainbed.engine.state import restore_state, training_state
from domainbed.hparams_registry import default_hparams, random_hparams
from tests.helpers import CLASSIFIERS, assert_identical

SHAPE, CLASSES = (1, 3, 3), 3
PROTOTYPES = 3 * torch.eye(CLASSES).repeat_interleave(3, 1).view(CLASSES, *SHAPE)


def toy_domain(number, count, algorithm=None):
    """Synthetic: the class is the bright row, and each domain has a brightness of its own."""
    labels = torch.arange(count) % CLASSES
    # IGA also penalises gradients for differing by chance, and so stays constant on noisy data.
    spread = 0.01 if isinstance(algorithm, IGA) else 0.3
    return PROTOTYPES[labels] + spread * (torch.randn(count, *SHAPE) + number * 2 / 3), labels


def build(name, domains, hparams_seed, **overrides):
    hparams = default_hparams(name, "Debug28")
    if hparams_seed:
        hparams = random_hparams(name, "Debug28", seed_hash(hparams_seed, domains))
    assert json.loads(json.dumps(hparams)) == hparams
    small = {"backbone": "mlp", "mlp_width": 64, "batch_size": min(hparams["batch_size"], 16)}
    algorithm = get_algorithm_class(name)(SHAPE, CLASSES, domains, hparams | small | overrides)
    if isinstance(algorithm, ModelBased):
        algorithm.use_translator(lambda x: x + 0.2 * torch.randn(len(x), 1, 1, 1))
    return algorithm


def take_steps(algorithm, domains, steps):
    returned = []
    for step in steps:
        seed_everything(step)
        size = algorithm.hparams["batch_size"]
        returned.append(
            algorithm.train().update([toy_domain(k, size, algorithm) for k in range(domains)])
        )
    assert all(type(v) is float and math.isfinite(v) for terms in returned for v in terms.values())
    return returned


@torch.no_grad()
def accuracy(algorithm):
    images, labels = toy_domain(3, 192, algorithm)
    return (algorithm.eval().predict(images).argmax(1) == labels).float().mean()


@pytest.mark.parametrize("hparams_seed", [0, 1])
@pytest.mark.parametrize("domains", [2, 3])
@pytest.mark.parametrize("name", CLASSIFIERS)
class TestContract:
    def test_it_learns_a_toy_task(self, name, domains, hparams_seed):
        algorithm = build(name, domains, hparams_seed)
        if name.endswith("IRM"):  # a constant has no penalty, so a large one must come late
            algorithm.hparams["irm_penalty_anneal_iters"] = 500
        assert accuracy(algorithm) < 0.8
        for first in range(0, 2000, 10):
            take_steps(algorithm, domains, range(first, first + 10))
            if accuracy(algorithm) > 0.95:
                return
        pytest.fail(f"its accuracy on a new domain is {accuracy(algorithm)}")

    def test_all_of_it_moves_and_resumes_exactly(self, name, domains, hparams_seed, tmp_path):
        whole, resumed = (build(name, domains, hparams_seed, **switching_at(2, name)) for _ in "ab")
        modules = [m for m in whole.modules() if any(p.requires_grad for p in m.parameters(False))]
        initial = [module.weight.detach().clone() for module in modules]
        take_steps(whole, domains, range(3))
        save_checkpoint(training_state(whole), tmp_path / "state.pt")
        restore_state(resumed, load_checkpoint(tmp_path / "state.pt"))
        assert take_steps(whole, domains, range(3, 6)) == take_steps(resumed, domains, range(3, 6))
        assert_identical(whole.state_dict(), resumed.state_dict())
        assert [m for m, old in zip(modules, initial, strict=True) if m.weight.equal(old)] == []

        images, _ = toy_domain(0, 20)
        assert_identical(whole.eval().predict(images), whole.predict(images))
        assert_identical(whole.state_dict(), resumed.state_dict())  # predicting changes nothing


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_one_training_domain_and_the_smallest_batch_are_enough(name):
    """Leaving one of three domains out, for selection, leaves one to train on."""
    smallest = get_algorithm_class(name).MIN_BATCH_SIZE
    algorithm = build(name, 1, 0, batch_size=smallest, **switching_at(1, name))
    before = algorithm.eval().predict(PROTOTYPES).detach()
    take_steps(algorithm, 1, range(4))
    assert all(tensor.isfinite().all() for tensor in algorithm.parameters())
    assert not algorithm.eval().predict(PROTOTYPES).equal(before)


@pytest.mark.parametrize("name", ["DANN", "CDANN", "CORAL", "MMD"])
def test_adapting_brings_the_targets_features_closer(name):
    gaps = []
    for adapts in (False, True):
        seed_everything("weights")
        algorithm = build(name, 1, 0)
        for _ in range(200):
            algorithm.update([toy_domain(0, 16)], [toy_domain(10, 16)[0]] if adapts else None)
        source, target = (algorithm.featurizer(toy_domain(k, 999)[0]).detach() for k in (0, 10))
        gaps.append((source.mean(0) - target.mean(0)).norm() / source.std(0).norm())
    assert gaps[1] < 0.7 * gaps[0]


def test_the_catalog_lists_the_registry():
    assert tuple(ALGORITHMS) == ALGORITHM_ORDER
