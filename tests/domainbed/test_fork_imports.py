"""The names that forks of DomainBed import, each against its formula."""

import copy
import math

import pytest
import torch
from torch import nn

from domainbed.algorithms import ERM
from domainbed.engine.state import restore_state, training_state
from domainbed.hparams_registry import default_hparams
from domainbed.lib import misc, wide_resnet


@pytest.mark.parametrize(("corrected", "scale"), [(True, 4), (False, 1)])
def test_a_moving_average_passes_gradients_to_the_newest_value_alone(corrected, scale):
    average = misc.MovingAverage(0.75, corrected)
    first, second = (torch.full((2, 2), value, requires_grad=True) for value in (4.0, 8.0))
    average.update({"a": first})
    mean = average.update({"a": second})["a"]
    assert mean.tolist() == [[2.75 * scale] * 4]
    mean.sum().backward()
    assert first.grad is None
    assert second.grad.unique() == 0.25 * scale


def test_a_moving_average_resumes():
    hparams = default_hparams("ERM", "Debug28")
    stopped, resumed = (ERM((6,), 3, 2, hparams) for _ in range(2))
    stopped.average, resumed.average = misc.MovingAverage(0.5), misc.MovingAverage(0.5)
    stopped.average.update({"a": torch.ones(1)})
    restore_state(resumed, training_state(stopped))
    assert resumed.average.update({"a": torch.ones(1)})["a"] == 1.5


def test_l2_between_dicts_is_a_mean_over_all_elements():
    first = {"a": torch.zeros(3), "b": torch.zeros(1, 1)}
    assert misc.l2_between_dicts(first, {"b": torch.full((1,), 3.0), "a": torch.ones(3)}) == 3


@pytest.mark.parametrize(("radius", "expected"), [(1, [0.6, 0.8]), (10, [3, 4])])
def test_proj_moves_a_network_into_a_ball(radius, expected):
    centre, moved = nn.Linear(1, 1), nn.Linear(1, 1)
    nn.utils.vector_to_parameters(torch.zeros(2), centre.parameters())
    nn.utils.vector_to_parameters(torch.tensor([3.0, 4.0]), moved.parameters())
    assert misc.proj(radius, moved, centre) is moved
    assert [moved.weight.item(), moved.bias.item()] == pytest.approx(expected)


def test_split_meta_train_test_pairs_every_other_domain_with_one_set_aside():
    domains = [(torch.zeros(2 + k), torch.full((2 + k,), k)) for k in range(5)]
    pairs = misc.split_meta_train_test(domains, 2)
    trained_on, tested_on = ([int(pair[side][1][0]) for pair in pairs] for side in (0, 1))
    assert sorted(trained_on + tested_on[:2]) == [0, 1, 2, 3, 4]
    assert tested_on[2] == tested_on[0]
    assert all(len({len(part) for batch in pair for part in batch}) == 1 for pair in pairs)


def test_nonparametric_inverts_the_smoothed_distribution():
    risks, distribution = torch.tensor([0.2, 1.5, 0.9]), misc.Nonparametric()
    distribution.estimate_parameters(risks)
    kernels = torch.distributions.Normal(risks, 1.06 * risks.std() * 3**-0.2)
    assert kernels.cdf(distribution.icdf(torch.tensor(0.75))).mean() == pytest.approx(0.75, 1e-4)
    distribution.use_kde = False
    assert distribution.icdf(0.75) == pytest.approx(1.2)


@pytest.mark.parametrize("in_groups", [False, True])
def test_lars_scales_a_matrixs_step_to_its_norm_and_leaves_a_biass_alone(in_groups):
    layer = nn.Linear(3, 2)
    before = copy.deepcopy(layer)
    given = [{"params": layer.parameters()}] if in_groups else layer.parameters()
    optimizer = misc.LARS(given, lr=0.5, trust_coefficient=0.1)
    layer(torch.ones(3)).sum().backward()
    optimizer.step()
    assert (layer.weight - before.weight).norm().item() == pytest.approx(
        0.05 * before.weight.norm().item()
    )
    torch.testing.assert_close(layer.bias, before.bias - 0.5)


def test_erm_plus_plus_averages_from_its_start():
    network = nn.Linear(1, 1)
    average = misc.ErmPlusPlusMovingAvg(network)
    average.sma_start_iter = 3
    for value in (100, 1, 2, 6):
        nn.init.constant_(network.weight, value)
        average.update_sma()
    assert average.network_sma.weight.item() == pytest.approx(3)


def test_the_contrastive_loss_weighs_pairs_by_domain():
    # All alike, so the two items with a classmate give it a chance of 0.2 in 0.2 + 0.8.
    labels, domains = torch.tensor([0, 0, 1]), torch.tensor([0, 0, 1])
    loss = misc.SupConLossLambda(0.2)(torch.ones(3, 4), labels, domains)
    assert loss.item() == pytest.approx(-2 * math.log(0.2) / 3, abs=1e-3)


def test_a_wide_resnet_of_any_depth_and_width():
    network = wide_resnet.Wide_ResNet((3, 32, 32), 22, 1, 0.3)
    assert network(torch.rand(2, 3, 32, 32)).shape == (2, network.n_outputs) == (2, 64)
    assert len(network.layer2) == 3
