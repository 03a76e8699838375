import json
from pathlib import Path

import pytest

from domainbed.algorithms import ALGORITHMS
from domainbed.core.seeds import seed_hash
from domainbed.datasets import DATASETS, get_dataset_class
from domainbed.hparams_registry import checked_hparams, default_hparams, random_hparams
from tests.helpers import GOLDEN

PLAIN = {bool, int, float, str, list, type(None)}
PUBLISHED_PROTOCOL = {"resnet50_augmix": False, "freeze_bn": True}


def test_seed_hash():
    assert seed_hash(0, 0) == 894182419


def test_golden_seed_hashes_and_draws():
    golden = json.loads((GOLDEN / "hparams.json").read_text())
    for case in golden["seed_hash"]:
        assert seed_hash(*case["args"]) == case["value"]

    assert ALGORITHMS[:34] == golden["algorithms"]
    for case in golden["hparams"]:
        names, seed, expected = (
            (case["algorithm"], case["dataset"]),
            case["hparams_seed"],
            case["values"],
        )
        ours = default_hparams(*names)
        if seed:
            ours = random_hparams(*names, seed_hash(seed, case["trial_seed"]))
        corrected = {
            "EQRM": {"eqrm_burnin_iters": int(expected.get("eqrm_burnin_iters", 0))},
            "SANDMask": {} if seed else {"tau": 0.5},
            "Transfer": {"gda": False},
        }.get(case["algorithm"], {})
        assert {name: ours[name] for name in expected} == expected | PUBLISHED_PROTOCOL | corrected


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_draws_are_plain_json_and_pass_their_own_checks(algorithm):
    for seed, dataset in enumerate(DATASETS):
        for drawn in (
            default_hparams(algorithm, dataset),
            random_hparams(algorithm, dataset, seed),
        ):
            assert {type(value) for value in drawn.values()} <= PLAIN
            assert checked_hparams(algorithm, dataset, drawn) == drawn


def test_mbdg_defaults_are_the_papers_on_benchmarks():
    hparams = default_hparams("MBDG", "ColoredMNIST")
    assert (hparams["mbdg_gamma"], hparams["mbdg_dual_step_size"]) == (0.025, 0.05)


def test_every_dataset_and_held_out_set_has_its_own_translator_place(tmp_path):
    places = set()
    datasets = [name for name in DATASETS if get_dataset_class(name).TASK == "classification"]
    for dataset in datasets:
        for test_envs in ([0], [1, 2], [12]):
            hparams = default_hparams("MBDA", dataset, test_envs)
            assert Path(hparams["mbdg_config_path"]).is_file()
            assert Path(hparams["mbdg_model_path"]).is_relative_to(tmp_path / "cache")
            places.add(hparams["mbdg_model_path"])
    assert len(places) == 3 * len(datasets)


def test_typed_names_and_numbers_are_tidied():
    checked = checked_hparams("ERM", "PACS", {"Batch-Size": 16.0, "LR": 1})
    assert json.dumps(checked) == '{"batch_size": 16, "lr": 1.0}'
