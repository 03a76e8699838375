import json

import numpy as np
import pytest
import torch

from domainbed.core.errors import UserError
from domainbed.core.held_out import resolve_test_envs
from domainbed.datasets import Debug28, Domain
from domainbed.datasets.sampling import Sampler
from domainbed.datasets.splits import Split, SplitDataset
from domainbed.engine.device import CPU
from domainbed.engine.runtime import Runtime
from domainbed.engine.store import ImageStore
from tests.helpers import GOLDEN


def dataset_of(size, copies=1, domains=4):
    dataset = Debug28("", [], {})
    blank = torch.zeros(size, 1, 1, 1, dtype=torch.uint8)
    dataset.datasets = [Domain.from_tensors(blank, torch.zeros(size), copies)] * domains
    dataset.domain_names = list(map(str, range(domains)))
    return dataset


def test_golden_splits():
    for case in json.loads((GOLDEN / "hparams.json").read_text())["splits"]:
        env = case["env"]
        settings = case["trial_seed"], case["holdout_fraction"], case["uda_holdout_fraction"]
        training, held_out = (
            SplitDataset(dataset_of(case["n"], domains=env + 1), test_envs, *settings)
            for test_envs in ([], [env])
        )
        assert training.out_splits[env].items.tolist() == case["out"]
        assert training.in_splits[env].items.tolist() == case["in_if_train_env"]
        assert held_out.in_splits[env].items.tolist() == case["in_if_test_env"]
        assert [i for split in held_out.uda_splits for i in split.items] == case["uda_if_test_env"]


@pytest.mark.parametrize("seed", range(20))
def test_splits_partition_a_domain_and_keep_the_copies_of_an_image_together(seed):
    random = np.random.default_rng(seed)
    sources, copies = int(random.integers(1, 60)), int(random.integers(1, 4))
    data = SplitDataset(dataset_of(sources * copies, copies), [1], seed, *random.random(2))
    parts = [data.in_splits[1], data.out_splits[1], *data.uda_splits]
    assert sorted(item for part in parts for item in part.items) == list(range(sources * copies))
    assert sum(len(set(part.items // copies)) for part in parts) == sources


PACS = [("A", "art_painting"), ("C", "cartoon"), ("P", "photo"), ("S", "sketch")]
NUMBERED = [("1",), ("2",), ("3",)]


@pytest.mark.parametrize(
    ("typed", "domains", "envs"),
    [
        (["3", "Art-Painting", "s"], PACS, [3, 0]),
        (["-90%"], [("+90%",), ("+80%",), ("-90%",)], [2]),
        (["0", "30"], [("0",), ("15",), ("30",)], [0, 2]),
        (["1/", "#1"], NUMBERED, [0, 1]),
    ],
)
def test_held_out_domains_by_index_or_name(typed, domains, envs):
    assert resolve_test_envs(typed, domains) == envs


def test_a_number_that_is_a_name_and_another_index_is_not_guessed():
    with pytest.raises(UserError, match="both a domain's name and another's index"):
        resolve_test_envs(["1"], NUMBERED)


def test_sampling_depends_on_seed_and_step_and_can_balance_classes():
    split, labels = Split(0, np.arange(100, 200)), np.array([0] * 90 + [2] * 10)
    plain, balanced = Sampler(split, 4000, 0), Sampler(split, 4000, 0, labels)
    assert np.array_equal(plain.draw(5).items, plain.draw(5).items)
    assert not np.array_equal(plain.draw(5).items, plain.draw(6).items)
    assert set(plain.draw(0).items) == set(split.items)
    assert (plain.draw(0).items >= 190).mean() == pytest.approx(0.1, abs=0.03)
    assert (balanced.draw(0).items >= 190).mean() == pytest.approx(0.5, abs=0.03)


def test_a_store_gives_the_same_images_from_the_device_as_from_the_host():
    images = np.arange(3000 * 4, dtype=np.uint8).reshape(3000, 2, 2, 1)
    store = ImageStore({1: images[:1500], 3: images[1500:]}, Runtime(CPU))
    wanted = [Split(3, np.array([1400, 0])), Split(1, np.array([1030]))]
    assert np.array_equal(store.take(wanted), images[[2900, 1500, 1030]])
    store.move_to_device()
    assert np.array_equal(store.take(wanted), images[[2900, 1500, 1030]])
