import math
from contextlib import redirect_stdout
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data import TensorDataset

from domainbed.lib import misc
from domainbed.lib.fast_data_loader import FastDataLoader, InfiniteDataLoader
from domainbed.lib.misc import ParamDict, random_pairs_of_minibatches, split_dataset
from domainbed.lib.query import Q


def test_split_dataset_shuffles_as_domainbed_does():
    order = list(range(10))
    np.random.RandomState(3).shuffle(order)
    assert list(map(list, split_dataset(range(10), 4, seed=3))) == [order[:4], order[4:]]


def test_each_domain_is_paired_once_on_each_side():
    batches = [(torch.zeros(2 + domain), torch.full([2 + domain], domain)) for domain in range(3)]
    pairs = random_pairs_of_minibatches(batches)
    domains = [(int(first[1][0]), int(second[1][0])) for first, second in pairs]
    assert sorted(domains) in ([(0, 1), (1, 2), (2, 0)], [(0, 2), (1, 0), (2, 1)])
    assert all(len({len(part) for batch in pair for part in batch}) == 1 for pair in pairs)


def test_param_dict_arithmetic():
    slow, fast = ParamDict(w=2.0, b=0.0), ParamDict(w=4.0, b=-8.0)
    assert slow + 0.5 * (fast - slow) == {"w": 3, "b": -4}
    assert (1 - -slow) / 2 == {"w": 1.5, "b": 0.5}


def test_loaders_weights_and_accuracy(capsys, tmp_path):
    labels = torch.tensor([0, 0, 0, 1])
    dataset = TensorDataset(torch.eye(2)[[0, 0, 0, 0]], labels)
    weights = misc.make_weights_for_balanced_classes(dataset)
    assert weights.tolist() == pytest.approx([1 / 6, 1 / 6, 1 / 6, 1 / 2])
    batches = islice(InfiniteDataLoader(dataset, weights, 3, 0), 1100)  # more than one pass
    assert torch.cat([y for _, y in batches]).float().mean() == pytest.approx(0.5, abs=0.05)

    network, loader = torch.nn.Identity(), FastDataLoader(dataset, 3, 0)
    network.predict = network.forward
    assert (len(loader), misc.accuracy(network, loader, None, "cpu")) == (2, 0.75)
    assert misc.accuracy(network, [dataset.tensors], weights, "cpu") == pytest.approx(0.5)

    with redirect_stdout(misc.Tee(tmp_path / "out.txt")):
        misc.print_row(["name", 0.123456789], colwidth=6)
    assert capsys.readouterr().out == (tmp_path / "out.txt").read_text() == "name    0.1234 \n"


def test_queries():
    records = Q({"args": {"envs": [k % 2]}, "score": float(k)} for k in range(4))
    means = records.group_map("args.envs", lambda envs, own: (envs, own.select("score").mean()))
    assert means == [([0], 1), ([1], 2)]
    assert records.filter_equals("args.envs", [1]).argmax("score")["score"] == 3
    assert records.select("args.envs").unique().flatten() == [0, 1]
    assert records.select("score, args.envs")[1] == (1, [1])
    assert Q([1, 3, None, math.nan]).filter_not_none().filter_not_nan().mean_std() == (2, 1)
