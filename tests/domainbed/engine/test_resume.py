import pytest
import torch

from tests.helpers import (
    assert_identical,
    assert_same_models,
    computed_records,
    refusal,
    run_train,
    run_until_write,
    with_hparams,
)


def test_a_stop_at_every_write_resumes_to_the_same_bits(on_tree, tmp_path, monkeypatch):
    flags = on_tree | {"steps": 4}
    run_train(tmp_path / "whole", **flags)
    for count in range(100):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / f"cache{count}"))
        if not run_until_write(count, monkeypatch, folder := tmp_path / f"run{count}", flags):
            break
        assert not (folder / "done").exists()
        run_train(folder, **flags)
        assert computed_records(folder) == computed_records(tmp_path / "whole")
        assert_same_models(folder, tmp_path / "whole")
    assert 25 < count < 99


def test_an_outside_algorithms_loose_state_resumes(tmp_path, monkeypatch, capsys):
    flags = {
        "dataset": "Debug28",
        "algorithm": "tests.outside_algorithms:Restless",
        "hparams": {"cnn_width": 8, "batch_size": 4, "lr_x": 0.1},
        "steps": 9,
        "checkpoint_freq": 2,
        "skip_model_save": True,
    }
    run_train(tmp_path / "whole", **flags)
    assert run_until_write(7, monkeypatch, tmp_path / "run", flags)
    with (tmp_path / "run/results.jsonl").open("a") as results:
        results.write('{"torn": ')
    run_train(tmp_path / "run", **flags)
    assert "Resuming after step 4" in capsys.readouterr().out
    assert computed_records(tmp_path / "run") == computed_records(tmp_path / "whole")


def test_segmentation_resumes_to_the_same_bits(on_scans, tmp_path, monkeypatch, capsys):
    whole = run_train(tmp_path / "whole", **on_scans)
    assert run_until_write(6, monkeypatch, tmp_path / "run", on_scans)
    ignored = {"execution": None, "seconds": None}
    assert run_train(tmp_path / "run", **on_scans) | ignored == whole | ignored
    assert "Resuming after step 2" in capsys.readouterr().out
    assert_same_models(tmp_path / "run", tmp_path / "whole")


def test_evaluating_more_often_changes_no_weight(on_tree, tmp_path):
    flags = with_hparams(on_tree, backbone="wide_resnet")
    for frequency in (1, 100):
        run_train(tmp_path / str(frequency), **flags | {"checkpoint_freq": frequency})
    often, seldom = ((tmp_path / name / "model.pkl") for name in ("1", "100"))
    assert_identical(torch.load(often)["model_dict"], torch.load(seldom)["model_dict"])


def test_a_run_resumes_after_its_data_has_moved(on_tree, tmp_path, monkeypatch, capsys):
    run_train(tmp_path / "whole", **on_tree)
    assert run_until_write(9, monkeypatch, tmp_path / "run", on_tree)
    moved = on_tree["data_dir"].rename(tmp_path / "moved")
    run_train(tmp_path / "run", **on_tree | {"data_dir": moved})
    assert "Resuming after step" in capsys.readouterr().out
    assert_same_models(tmp_path / "run", tmp_path / "whole")


@pytest.mark.parametrize("hparams", [{"lr": 1e30}, {"lr": 1e38, "weight_decay": 1e38}])
def test_a_run_that_blows_up_is_not_done(tmp_path, hparams):
    flags = {"dataset": "Debug28", "steps": 5, "hparams": hparams | {"cnn_width": 8}}
    assert "try a lower learning rate" in refusal(tmp_path, **flags)
    assert "try a lower learning rate" in (tmp_path / "err.txt").read_text()
    assert not (tmp_path / "done").exists()
