"""More steps, starting from another run, averaging runs, and choosing by other metrics."""

import shutil

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import domainbed
from domainbed import UserError
from domainbed.runs.classification import scoring
from tests.helpers import (
    assert_identical,
    assert_same_models,
    computed_records,
    prepare_run,
    read_records,
    refusal,
    run_train,
    with_hparams,
)


@pytest.fixture
def erm(on_tree):
    del on_tree["hparams"]["mbdg_config_path"]
    return on_tree | {"algorithm": "ERM", "steps": 3}


def test_more_steps_give_what_a_longer_run_gives(erm, tmp_path):
    run_train(tmp_path / "long", **erm | {"steps": 7})
    run_train(tmp_path / "run", **erm, tensorboard=True)
    run_train(tmp_path / "run", **erm | {"steps": 7}, tensorboard=True)
    assert computed_records(tmp_path / "run") == computed_records(tmp_path / "long")
    assert_same_models(tmp_path / "run", tmp_path / "long")
    assert "steps is 7 there and 3 here" in refusal(tmp_path / "run", **erm)

    curve = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload().Scalars("loss")
    expected = {record["step"]: record["loss"] for record in read_records(tmp_path / "run")}
    assert {point.step: point.value for point in curve} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("flags", "hparams", "cause"),
    [
        ({}, {"lr_schedule": "cosine"}, "steps is 3"),
        ({"skip_model_save": True}, {}, "no checkpoint"),
    ],
)
def test_a_run_that_cannot_go_on_stays_finished(erm, tmp_path, flags, hparams, cause):
    flags = with_hparams(erm, **hparams) | flags
    summary = run_train(tmp_path / "run", **flags)
    assert cause in refusal(tmp_path / "run", **flags | {"steps": 7})
    assert run_train(tmp_path / "run", **flags) == summary


def test_a_run_starts_from_one_that_saw_nothing_that_it_scores(erm, tree, tmp_path):
    run_train(source := tmp_path / "source", **erm)
    flags = with_hparams(erm, translator="colour") | {"algorithm": "MBDG", "init_from": source}
    started = prepare_run(tmp_path / "run", **flags, seed=5).algorithm
    assert_identical(
        started.network.state_dict(), domainbed.load(source).algorithm.network.state_dict()
    )

    assert "saw the held-out domain east" in refusal(
        tmp_path / "no", **flags | {"test_envs": "east"}
    )
    assert "validation images" in refusal(tmp_path / "no", **flags, trial_seed=1)
    assert "is not this run's" in refusal(tmp_path / "no", **with_hparams(flags, cnn_width=16))
    assert not (tmp_path / "no").exists()

    # A model goes on knowing what its start saw.
    shutil.move(tree / "north", tmp_path / "north")
    run_train(tmp_path / "run", **flags)
    with pytest.raises(UserError, match="trained or selected on"):
        domainbed.evaluate(
            run_dir=tmp_path / "run", input=tmp_path / "north", output=tmp_path / "e"
        )


def test_runs_that_share_a_start_are_averaged(erm, tmp_path):
    runs = [tmp_path / name for name in "abcd"]
    changes = [{}, with_hparams(erm, lr=0.001), {"seed": 1}, {"test_envs": "east"}]
    for run, change in zip(runs, changes, strict=True):
        run_train(run, **erm | change)
    domainbed.average(run_dirs=runs[:2], output_dir=tmp_path / "mean")
    first, second, mean = (
        domainbed.load(run).algorithm.classifier.weight for run in (*runs[:2], tmp_path / "mean")
    )
    assert not first.equal(second)
    torch.testing.assert_close(mean, (first + second) / 2)
    assert "west" in domainbed.evaluate(run_dir=tmp_path / "mean", output=tmp_path / "scores")

    for others, cause in (
        ([runs[2]], "same weights"),
        ([runs[3]], "other domains"),
        ([], "two or"),
    ):
        with pytest.raises(UserError, match=cause):
            domainbed.average(run_dirs=[runs[0], *others], output_dir=tmp_path / "no")
    with pytest.raises(UserError, match="not empty"):
        domainbed.average(run_dirs=runs[:2], output_dir=runs[0])


def test_scores_by_hand():
    logits, labels = torch.tensor([[2.0, 0], [1, 0], [0, 1], [0, 2]]), np.array([0, 0, 0, 1])
    assert scoring.accuracy(logits, labels) == 0.75
    assert scoring.balanced_accuracy(logits, labels) == pytest.approx(5 / 6)
    assert scoring.auroc(logits, labels) == 1
    assert scoring.auroc(logits[[0, 3, 1, 2]], labels) == pytest.approx(2 / 3)


def test_with_unequal_classes_accuracy_never_stands_alone(erm, tree, tmp_path, capsys):
    for path in tree.glob("west/tall/[0-4].png"):
        path.unlink()
    summary = run_train(tmp_path / "run", **erm, selection_metric="auroc", holdout_fraction=0.4)
    assert list(summary["test"]["west"]) == ["auroc", "acc", "balanced_acc"]
    assert "Held-out balanced accuracy on west" in capsys.readouterr().out
    scores = [
        (r["env0_out_auroc"] + r["env1_out_auroc"]) / 2 for r in read_records(tmp_path / "run")
    ]
    assert summary["validation"] == max(scores)


def test_a_tie_goes_to_the_trained_model_and_a_constant_says_so(erm, tmp_path, capsys):
    summary = run_train(tmp_path / "run", **erm | {"steps": 6})
    assert {record["env0_out_acc"] for record in read_records(tmp_path / "run")} == {1}
    assert (summary["step"], summary["learned_nothing"]) == (5, False)

    constant = {"algorithm": "tests.outside_algorithms:Constant"}
    assert run_train(tmp_path / "constant", **erm | constant)["learned_nothing"]
    assert capsys.readouterr().out.count("This run learned nothing") == 1
