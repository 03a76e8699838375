import pytest
import torch

from domainbed.reports.records import read_runs
from domainbed.reports.search import find_searches
from domainbed.runs.classification.run import ClassificationRun
from domainbed.runs.swad import find_valley
from mbdg_wilds.stand_in import write_camelyon17
from tests.helpers import (
    assert_same_models,
    computed_records,
    prepare_run,
    read_records,
    run_train,
    run_until_write,
    run_wilds,
    with_hparams,
)

SETTINGS = {"swad_n_converge": 3, "swad_n_tolerance": 2, "swad_tolerance_ratio": 0.5}
QUICK = {"dataset": "Debug28", "steps": 17, "checkpoint_freq": 2}
QUICK = with_hparams(QUICK, cnn_width=8, batch_size=4, swad=True, **SETTINGS)


@pytest.mark.parametrize(
    ("losses", "valley"),
    [
        ([5, 4, 3, 2], None),
        ([5, 1, 2], None),
        ([5, 1, 2, 3], (1, 3, False)),
        ([5, 1, 2, 3, 3.1], (1, 3, False)),
        ([5, 1, 2, 3, 3.1, 0.5, 9], (1, 5, False)),
        ([5, 1, 2, 3, 3.1, 4], (1, 3, True)),
    ],
)
def test_the_valley_by_hand(losses, valley):
    assert find_valley(losses, SETTINGS) == valley


def script_losses(monkeypatch, losses):
    monkeypatch.setattr(
        ClassificationRun, "validation_loss", lambda run: losses[len(run.swad.losses)]
    )


@pytest.mark.parametrize(
    ("losses", "first", "last", "end"),
    [
        ([9, 8, 1, 2, 3, 7, 2, 7, 7], 3, 12, 16),
        ([9, 1, 2, 3, 7, 7], 1, 6, 10),  # it closes early
        ([9, 1, 2, 3, 2, 2, 2, 2, 7], 1, 16, 16),  # it never closes
        ([9, 8, 7, 6, 5, 4, 3, 2, 1], 15, 16, 16),  # it never opens
    ],
)
def test_the_model_is_the_mean_of_every_step_in_the_valley(
    tmp_path, monkeypatch, losses, first, last, end
):
    script_losses(monkeypatch, losses)
    summary = run_train(tmp_path / "swad", **QUICK)
    assert summary["swad"] == {"averaged_steps": [first, last], "planned_steps": 17}
    assert (summary["selection"], summary["step"]) == ("SWAD", end)

    plain = QUICK | {"checkpoint_freq": 1, "save_model_every_checkpoint": True}
    run_train(tmp_path / "plain", **with_hparams(plain, swad=False))
    steps = [torch.load(tmp_path / f"plain/model_step{n}.pkl") for n in range(first, last + 1)]
    for name, value in torch.load(tmp_path / "swad/model_selected.pkl")["model_dict"].items():
        torch.testing.assert_close(value, sum(s["model_dict"][name] for s in steps) / len(steps))

    searches = [s for s in find_searches(read_runs(tmp_path)) if s.method == "training_domain"]
    by_row = {search.row: search.winner.score.test for search in searches}
    assert by_row.keys() == {"ERM", "ERM [swad=true]"}
    assert by_row["ERM [swad=true]"] == summary["test"]["0"]["acc"]


def test_it_resumes_exactly_from_any_stage(tmp_path, monkeypatch):
    script_losses(monkeypatch, [9, 1, 2, 3, 7, 7])
    run_train(tmp_path / "whole", **QUICK)
    for count in (5, 9, 11, 13, 15):
        folder = tmp_path / str(count)
        assert run_until_write(count, monkeypatch, folder, QUICK)
        run_train(folder, **QUICK)
        assert computed_records(folder) == computed_records(tmp_path / "whole")
        assert_same_models(folder, tmp_path / "whole")


def test_mbdg_follows_its_translated_loss_and_no_held_out_label(on_tree, tree, tmp_path):
    flags = with_hparams(on_tree, swad=True)
    run_train(tmp_path / "a", **flags)
    first = read_records(tmp_path / "a")[0]
    translated = (first["env0_out_translated_loss"] + first["env1_out_translated_loss"]) / 2
    assert first["validation_loss"] == translated
    assert read_records(tmp_path / "a")[0]["validation_loss"] == pytest.approx(0.7, abs=0.3)
    for old, new in (("flat", "other"), ("tall", "flat"), ("other", "tall")):
        (tree / "west" / old).rename(tree / "west" / new)
    run_train(tmp_path / "b", **flags)
    assert_same_models(tmp_path / "a", tmp_path / "b")


def test_live_batch_norm_gets_the_statistics_of_the_average(on_tree, tmp_path, monkeypatch):
    monkeypatch.setattr("domainbed.runs.swad._BATCHES_FOR_STATISTICS", 20)
    flags = on_tree | {"algorithm": "ERM", "steps": 3}
    flags["hparams"] = {"image_size": 16, "batch_size": 4, "backbone": "wide_resnet", "swad": True}
    run = prepare_run(tmp_path / "run", **flags)
    run.execute()
    task, network = run, run.algorithm.featurizer
    images = torch.cat([x for n in range(50) for x, _ in task.prepare(*task.fetch(n))[0]])
    variance = network.conv1(images).var((0, 2, 3))
    torch.testing.assert_close(network.layer1[0].bn1.running_var, variance, rtol=0.15, atol=0)


def test_scans_and_wilds_can_be_averaged_too(on_scans, tmp_path):
    write_camelyon17(tmp_path, patches=100)
    wilds = {"dataset": "camelyon17", "data_root": tmp_path, "n_epochs": 2}
    summaries = (
        run_train(tmp_path / "scans", **with_hparams(on_scans, swad=True) | {"steps": 3}),
        run_wilds(tmp_path / "wilds", **with_hparams(wilds, swad=True)),
    )
    assert [summary["selection"] for summary in summaries] == ["SWAD", "SWAD"]
    assert [summary["swad"]["averaged_steps"] for summary in summaries] == [[1, 2], [4, 7]]
