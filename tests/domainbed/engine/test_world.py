"""Real torchrun processes against one process."""

import json

import pytest
import torch

from mbdg_wilds.stand_in import write_camelyon17
from tests.helpers import as_argv, computed_records, with_hparams
from tests.processes import finish, torchrun
from tests.run_commands import run_commands
from tests.step_all import step_all

TRAIN = "domainbed.scripts.train"


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.slow
def test_several_processes_compute_what_one_does(count, on_tree, on_scans, tiny_config, tmp_path):
    tiny_config.write_text(tiny_config.read_text().replace("batch_size: 2", "batch_size: 6"))
    write_camelyon17(tmp_path / "wilds", patches=250)
    mbdg = with_hparams(on_tree, batch_size=6, lr=1e-3, mbdg_dual_step_size=5) | {"steps": 3}
    munit = {key: on_tree[key] for key in ("dataset", "data_dir", "test_envs")}
    mixed = ["munit", "colour", "stain", "fourier", "randconv", "affine"]
    mixed.append("tests.outside_translators:dim")
    runs = {
        "batch norm": (TRAIN, with_hparams(mbdg, backbone="wide_resnet")),
        "dropout": (TRAIN, with_hparams(mbdg, backbone="mlp", mlp_dropout=0.5, mlp_width=8)),
        "translators": (TRAIN, with_hparams(mbdg, translator=mixed, translated_fraction=0.5)),
        "segmentation": (TRAIN, with_hparams(on_scans, batch_size=6, lambda_max=1) | {"steps": 3}),
        "translator": (f"{TRAIN}_munit", munit | {"config": tiny_config, "image_size": 16}),
    }
    wilds = {
        "dataset": "camelyon17",
        "data-root": tmp_path / "wilds",
        "train-alg": "MBDG",
        "munit-config-path": tiny_config,
        "architecture": "mobilenetv3_small_050",  # with timm's own batch norm class, like DenseNet
        "image-size": 32,
        "n-epochs": 1,
    }

    def commands(processes):
        folder = tmp_path / f"in {processes}"
        own = {"batch-size": 60 // processes, "results-path": folder / "wilds"}
        return [("mbdg_wilds.__main__", as_argv(wilds | own))] + [
            (module, as_argv(flags | {"output_dir": folder / name}))
            for name, (module, flags) in runs.items()
        ]

    refused = [
        {"dataset": "Debug28", "algorithm": "tests.outside_algorithms:CountsUnlabeled"},
        {"dataset": "Debug28", "hparams": {"batch_size": 7}},
    ]
    unfit = [(TRAIN, as_argv(flags | {"output_dir": tmp_path / "no"})) for flags in refused]
    output = finish(torchrun(count, "tests.run_commands", json.dumps(commands(count) + unfit)))
    assert "Refused: tests.outside_algorithms:CountsUnlabeled is not known to give" in output
    assert f"Refused: batch_size is 7, which {count} processes cannot share" in output
    assert output.count("Selected by") == 5  # one rank speaks

    run_commands(commands(1))
    alone, together = tmp_path / "in 1", tmp_path / f"in {count}"
    for name in ("wilds", *runs):
        file, key, records = "model.pkl", "model_dict", name
        if name == "translator":
            file, key, records = "model.pt", "b", f"{name}/attempt-1"
        weights = [torch.load(folder / name / file)[key] for folder in (together, alone)]
        torch.testing.assert_close(*weights, rtol=1e-6, atol=1e-6, msg=f"{name}: {{}}".format)
        both = [computed_records(folder / records) for folder in (together, alone)]
        for ours, expected in zip(*both, strict=True):
            assert ours == pytest.approx(expected, rel=1e-5, abs=1e-6)


@pytest.mark.slow
def test_every_algorithm_takes_the_same_steps_in_three_processes(tree, tmp_path):
    finish(torchrun(3, "tests.step_all", str(tree), str(tmp_path / "together.pt")))
    together, alone = torch.load(tmp_path / "together.pt"), step_all(tree)
    assert len(alone) > 34
    torch.testing.assert_close(together, alone, rtol=1e-6, atol=1e-6)
