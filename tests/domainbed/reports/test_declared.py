"""Tables follow what each run declares about itself."""

import shutil
import tarfile
from pathlib import Path

import pytest

import domainbed
from domainbed.core.metrics import ACCURACY, BALANCED_ACCURACY
from domainbed.reports.paired import holm_corrected, with_interval
from domainbed.reports.records import read_runs
from tests.helpers import run_train
from tests.results import write_result, write_segmentation


def cells(root, key="mean", flags=None, **wanted):
    """By row and column, of the cells that have the `wanted` values."""
    rows = domainbed.collect_results(input_dir=root, **flags or {})
    return {
        (row["algorithm"], row["domain"] or row["organ"]): row[key]
        for row in rows
        if row[key] is not None
        and wanted.items() <= row.items()
        and "oracle" not in row["selection"]
    }


def test_conditions_make_rows_and_only_those_that_differ_are_named(tmp_path):
    usual = {"task": "domain_generalization", "steps": 5, "translated_fraction": 0.0}
    runs = [
        ("ERM", {}, {}),
        ("ERM", {"lora_rank": 2}, {}),
        ("ERM", {"translated_fraction": 0.5, "translator": "stain"}, {}),
        ("MBDG", {"translator": "stain"}, {}),
        ("a:Mine", {}, {"the algorithm's code": "old"}),
        ("a:Mine", {}, {"the algorithm's code": "new"}),
        ("b:Other", {}, {"the algorithm's code": "same"}),
    ]
    for number, (algorithm, own, code) in enumerate(runs):
        folder, conditions = tmp_path / str(number), usual | own
        write_result(
            folder, {"acc": 0.5}, algorithm, trial=number, conditions=conditions, code=code
        )
    assert [row for row, _ in cells(tmp_path)] == [
        "ERM",
        "ERM [lora_rank=2]",
        "ERM [translated_fraction=0.5, translator=stain]",
        "MBDG",
        "a:Mine [the algorithm's code=new]",
        "a:Mine [the algorithm's code=old]",
        "b:Other",
    ]


def test_each_metric_has_a_table_and_failed_or_paired_runs_are_labelled(tmp_path, capsys):
    score, metrics = {"acc": 0.8, "balanced_acc": 0.5}, [BALANCED_ACCURACY, ACCURACY]
    usual = {"metrics": metrics, "conditions": {"paired": True}}
    write_result(tmp_path / "a", score, "IGA", learned_nothing=True, **usual)
    assert cells(tmp_path, metric="acc") == {("IGA [paired=true]", "east"): 80}
    assert cells(tmp_path, metric="balanced_acc") == {("IGA [paired=true]", "east"): 50}
    text = capsys.readouterr().out
    assert "50.0 (1) !" in text
    assert "Learned nothing in some runs (!)" in text


def test_organs_get_columns_and_paired_tests_over_cases(tmp_path, capsys):
    source_only = [0.5, 0.6, 0.7, 0.4, 0.3, 0.5]
    gains = [0.01, 0.02, 0.03, 0.04, 0.05, 0.15]
    for trial, luck in enumerate((-0.02, 0.02)):
        adapted = [score + gain + luck for score, gain in zip(source_only, gains, strict=True)]
        for algorithm, scores in (("UNet", source_only), ("DANN_UNet", adapted)):
            dice = {"-bladder": scores, "rectum": source_only}
            more = {"trial": trial, "transductive": algorithm != "UNet"}
            write_segmentation(tmp_path / f"{algorithm}{trial}", dice, algorithm, **more)
    write_segmentation(tmp_path / "alone", {"-bladder": [1, 1]}, "MBDG_UNet", trial=7)

    means = cells(tmp_path, metric="dice", baseline="")
    assert [means[row, "-bladder"] for row in ("UNet", "DANN_UNet")] == pytest.approx([50, 55])
    assert (
        "Transductive, as the scored images were seen unlabelled: DANN_UNet."
        in capsys.readouterr().out
    )
    tested = {"baseline": "UNet", "algorithm": "DANN_UNet", "organ": "-bladder"}
    rows = [
        row
        for row in domainbed.collect_results(input_dir=tmp_path, html=True)
        if tested.items() <= row.items()
    ]
    assert [row["mean"] for row in rows] == pytest.approx([5, -0.5, 2.5])
    # Six cases, not twelve. All gain, so p is 2 / 2**6, and twice that for two organs.
    assert (rows[0]["pairs"], rows[0]["p_value"]) == (6, pytest.approx(4 / 64))
    assert (rows[0]["low"], rows[0]["high"]) == pytest.approx((-0.351, 10.351), abs=1e-3)
    assert not cells(tmp_path, baseline="UNet", algorithm="MBDG_UNet")  # it shares no trial

    other = cells(tmp_path, flags={"baseline": "DANN_UNet"}, baseline="DANN_UNet", metric="dice")
    assert other["UNet", "-bladder"] == pytest.approx(-5)
    with pytest.raises(domainbed.UserError, match="must be a segmentation row: UNet; "):
        cells(tmp_path, flags={"baseline": "ERM"})


def test_segmenters_that_differ_only_in_their_rule_get_a_row_each(tmp_path):
    for name, rule in (("UNet", "validation"), ("UNet", "last"), ("DANN_UNet", "last")):
        write_segmentation(tmp_path / name / rule, {"liver": [0.5]}, name, rule=rule)
    expected = {"UNet [selection=validation]", "UNet [selection=last]", "DANN_UNet"}
    assert {row for row, _ in cells(tmp_path)} == expected


def test_folds_count_as_trials(tmp_path):
    for fold in range(3):
        write_segmentation(tmp_path / str(fold), {"liver": [fold / 10]}, fold=fold)
    assert cells(tmp_path, metric="dice")["UNet", "east"] == pytest.approx(10)


def test_statistics_by_hand():
    assert holm_corrected([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert with_interval([1, 2, 3])[2:4] == pytest.approx((-0.4841, 4.4841), abs=1e-4)
    assert with_interval([1]).low is None


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "stored/version_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_runs_of_version_1_give_the_scores_that_they_reported(stored):
    rows = domainbed.collect_results(input_dir=stored / "finished", html=True)
    for run in read_runs(stored / "finished").runs:
        ((domain, scores),) = run.summary["test"].items()
        for metric in run.metrics:
            shown = [
                row["mean"] / (1 if metric.unit == "mm" else 100)
                for row in rows
                if (row["dataset"], row["domain"], row["metric"])
                == (run.dataset, domain, metric.name)
                and row["algorithm"].split(" ")[0] == run.algorithm
                and row["mean"] is not None
            ]
            assert pytest.approx(scores[metric.name]) in shown
    assert len({row["dataset"] for row in rows} - {"Averages"}) == 5


def test_version_1s_surface_dice_shares_no_table_with_todays(stored):
    write_segmentation(stored / "finished/new", {"organ 1": [0.5]})
    rows = domainbed.collect_results(input_dir=stored / "finished")
    assert {(row["dataset"], row["metric"]) for row in rows if "surface" in row["metric"]} == {
        ("Mine", "surface_dice"),
        ("Volumes", "surface_dice_of_voxels"),
    }


def test_a_benchmarks_new_trial_joins_that_of_version_1(stored):
    shutil.copytree(stored / "finished/swad", stored / "both/old")
    hparams = {"cnn_width": 8, "batch_size": 4, "swad": True}
    flags = {"dataset": "Debug28", "steps": 7, "checkpoint_freq": 7, "hparams": hparams}
    run_train(stored / "both/new", trial_seed=1, **flags)
    assert cells(stored / "both", "trials", metric="acc") == {("ERM [swad=true]", "0"): 2}
