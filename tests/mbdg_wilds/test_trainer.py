import json
import statistics

import pandas as pd
import pytest
import torch

from domainbed import UserError
from domainbed.datasets.base import to_pixels
from domainbed.engine.steps import Stepper
from domainbed.scripts import collect_results
from domainbed.translators import Context, make_translator
from mbdg_wilds import __main__ as trainer
from mbdg_wilds.resolution import resolve
from mbdg_wilds.stand_in import write_camelyon17, write_fmow
from tests.helpers import (
    assert_same_models,
    command_refusal,
    prepare_wilds,
    read_records,
    run_wilds,
)


@pytest.fixture
def camelyon(tmp_path):
    write_camelyon17(tmp_path / "data", patches=200)
    return {"dataset": "camelyon17", "data_root": tmp_path / "data"}


@pytest.mark.parametrize(
    ("dataset", "recipe"),
    [
        ("camelyon17", ("sgd", 1e-3, 0.01, 10, 1, False, 96)),
        ("fmow", ("adam", 1e-4, 0, 60, 0.96, True, 224)),
    ],
)
def test_defaults_are_the_official_recipes(dataset, recipe):
    args = resolve(trainer.parse_args(["--dataset", dataset, "--data-root", "."])).values()
    names = ("optim", "lr", "weight_decay", "n_epochs", "lr_decay", "pretrained", "image_size")
    assert tuple(args[name] for name in names) == recipe
    assert (args["architecture"], args["batch_size"]) == ("densenet", 32)


def test_the_test_set_decides_nothing(camelyon, tiny_config, tmp_path, monkeypatch):
    flags = camelyon | {"train_alg": "MBDG", "munit_config_path": tiny_config, "n_epochs": 4}
    before = run_wilds(tmp_path / "before", **flags)
    scores = [record["val/acc_avg"] for record in read_records(tmp_path / "before")]
    assert (len(scores), before["epoch"]) == (4, scores.index(max(scores)))
    assert before["translator"]["provenance"] == "in-splits of WILDS train"

    table = pd.read_csv(
        path := tmp_path / "data/camelyon17_v1.0/metadata.csv", index_col=0, dtype=str
    )
    table.loc[table.center == "2", "tumor"] = "1"
    table.to_csv(path)
    first, *others = sorted(path.parent.glob("patches/patient_002*/*"))
    for other in others:
        other.write_bytes(first.read_bytes())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another cache"))
    after = run_wilds(tmp_path / "after", **flags)
    assert after["epoch"] == before["epoch"]
    assert after["test"] != before["test"]
    assert_same_models(tmp_path / "before", tmp_path / "after")


@pytest.mark.parametrize(
    ("algorithm", "optim"), [("MBDG-Reg", "SGD"), ("MBDG-DA", "AdaDelta"), ("MBDA", "Adam")]
)
def test_fmow_selects_by_worst_region(tiny_config, tmp_path, algorithm, optim):
    write_fmow(tmp_path, images=90)
    flags = {"train_alg": algorithm, "optim": optim, "munit_config_path": tiny_config}
    run = prepare_wilds(tmp_path / "run", dataset="fmow", data_root=tmp_path, n_epochs=3, **flags)
    summary = run.execute()
    scores = [record["val/acc_worst_region"] for record in read_records(tmp_path / "run")]
    assert (summary["validation"], summary["metric"]) == (max(scores), "acc_worst_region")
    assert run.algorithm.optimizer.param_groups[0]["lr"].item() == pytest.approx(1e-4 * 0.96**2)
    assert type(run.algorithm.optimizer).__name__.lower() == optim.lower()


def test_an_epoch_meets_each_image_once(camelyon, tmp_path):
    task = prepare_wilds(tmp_path / "run", **camelyon, batch_size=10).start()
    steps = task.checkpoint_freq
    first, second = (
        [item for step in range(start, start + steps) for item in task.samplers[0].draw(step).items]
        for start in (0, steps)
    )
    assert len(set(first)) == len(first) > len(task.data.whole("train")) - 10
    assert first != second


def test_other_algorithms_get_one_batch_for_each_hospital(camelyon, tmp_path):
    flags = {"train_alg": "tests.outside_algorithms:Restless", "hparams": {"lr_x": 0}}
    task = prepare_wilds(
        tmp_path / "run", **camelyon, **flags, batch_size=12, stain_jitter=0.1
    ).start()
    hospitals = task.data.dataset.metadata(0, "hospital")
    drawn = [hospitals[sampler.draw(0).items].tolist() for sampler in task.samplers]
    assert drawn == [[0] * 4, [3] * 4, [4] * 4]
    assert Stepper(task)(0)["loss"] > 0


def test_the_divergence_flags_work(camelyon, tiny_config, tmp_path):
    flags = camelyon | {"train_alg": "MBDG", "munit_config_path": tiny_config}
    one, three = (
        Stepper(prepare_wilds(tmp_path / "run", **flags | more).start())(0)
        for more in ({}, {"mbdg_num_steps": 3, "dual_var_init_val": 5, "mbdg_dual_step_size": 0})
    )
    assert 2 < three["dist_reg"] / one["dist_reg"] < 4
    assert three["dual_var"] == 5


def test_stain_jitter_is_the_translator_stain(camelyon, tmp_path):
    run = prepare_wilds(tmp_path / "run", **camelyon, stain_jitter=0.2).start()
    stored, stain = (
        run.fetch(0)[0],
        make_translator("stain", Context({"stain_strength": 0.2}, (3, 16, 16))),
    )
    torch.manual_seed(0)
    jittered = run.inputs.preprocessing.range.to_pixels(run.inputs.augmented(stored))
    torch.manual_seed(0)
    torch.testing.assert_close(jittered, stain.translate(to_pixels(stored)))


def test_another_batch_size_is_another_run(camelyon, tmp_path):
    run_wilds(tmp_path / "run", **camelyon)
    with pytest.raises(UserError, match="batch_size is 16 there and 32 here"):
        run_wilds(tmp_path / "run", **camelyon, batch_size=32)


def test_collect_results_pools_seeds_and_nothing_else(camelyon, tmp_path, capsys):
    runs, flags = tmp_path / "runs", camelyon | {"optim": "adam", "batch_size": 8}
    scores = [
        100 * run_wilds(runs / f"{n}", **flags, trial_index=n)["test"]["test"]["acc_avg"]
        for n in range(4)
    ]
    run_wilds(runs / "longer", **flags, n_epochs=2, logging_root=tmp_path / "logs")
    assert "OOD test set" in (tmp_path / "logs/out.txt").read_text()
    (runs / "3/done").unlink()
    capsys.readouterr()
    collect_results.main(["--input_dir", str(runs), "--html"])
    count, _, _, _, pooled, single, _ = capsys.readouterr().out.splitlines()
    expected = f"{statistics.mean(scores[:3]):.1f} +/- {statistics.stdev(scores[:3]):.1f} (3)"
    assert pooled.endswith(expected)
    assert single.startswith("ERM [n_epochs=2]")
    assert "1 unfinished run" in count
    assert "python -m mbdg_wilds " in (runs / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"dual-lr": 0.1}, "--mbdg-dual-step-size"),
        ({"mbdg-static-lam-grad": 1}, "no gradient penalty"),
        ({"camelyon17-split-scheme": "in-dist"}, "no split scheme 'in-dist'"),
        ({"dataset": "fmow", "stain-jitter": True}, "is for camelyon17"),
        ({"dataset": "fmow"}, "RELEASE_v1.1.txt does not exist"),
        ({"stand-in": True}, "either --data-root or --stand-in"),
        ({"distributed": True}, "needs several processes"),
        ({"dist-backend": "nccl"}, "nccl needs a GPU"),
        ({"train-alg": "UNet"}, "not a classifier"),
        ({"train-alg": "MBDG", "delta-dim": 3}, "differs from the config's 8"),
        ({"train-alg": "MBDG", "model-path": "g.pt"}, "g.pt does not exist"),
        ({"batch-size": 999}, "the training split"),
        ({"lr": -1}, "lr must be above 0"),
        ({"hparams": json.dumps({"lr": 1})}, "lr cannot be set through --hparams"),
    ],
)
def test_a_flag_that_cannot_work_is_refused(camelyon, tmp_path, flags, cause):
    base = {"dataset": "camelyon17", "data-root": camelyon["data_root"]}
    assert cause in command_refusal(trainer, **base | flags | {"results-path": tmp_path / "run"})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("algorithm", ["DANN", "GroupDRO", "ARM"])
def test_domainbeds_algorithms_get_a_batch_from_each_hospital(tmp_path, algorithm):
    write_camelyon17(tmp_path, patches=150)
    flags = {"dataset": "camelyon17", "data_root": tmp_path, "algorithm": algorithm, "lr": 0.02}
    flags |= {"no_official_recipe": True}
    run = prepare_wilds(tmp_path / "run", **flags, lr_decay=0.5)
    assert 0 <= run.execute()["test"]["test"]["acc_avg"] <= 1
    assert len(run.start().samplers) == 3
    assert run.algorithm.optimizer.param_groups[0]["initial_lr"] == 0.02
