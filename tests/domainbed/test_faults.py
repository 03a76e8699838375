"""Each fault gives the right result or one clear line, and loses no finished work."""

import errno
import os
import signal
import sys
import time
from itertools import count
from random import Random

import pytest
import torch

import domainbed
from domainbed.core.errors import UserError
from domainbed.engine.steps import Stepper
from domainbed.scripts import collect_results, predict
from tests import doomed, processes
from tests.helpers import (
    as_argv,
    assert_same_models,
    computed_records,
    file_contents,
    prepare_run,
    refusal,
    run_train,
    run_until_write,
    with_hparams,
)

QUICK = with_hparams({"dataset": "Debug28", "steps": 5, "checkpoint_freq": 2}, cnn_width=8)


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Makes the name of a run folder, and switches to an empty cache beside it."""
    places = (tmp_path / f"essai n° {number}" for number in count())

    def make():
        monkeypatch.setenv("XDG_CACHE_HOME", str((place := next(places)) / "cache"))
        return place / "run"

    return make


@pytest.fixture
def assert_recovers(fresh):
    def start(flags):
        run_train(whole := fresh(), **flags)

        def check(folder):
            run_train(folder, **flags)
            assert computed_records(folder) == computed_records(whole)
            assert_same_models(folder, whole)

        return check

    return start


@pytest.mark.slow
def test_sigkill_at_twenty_random_moments(on_tree, fresh, assert_recovers):
    flags, random = on_tree | {"steps": 20}, Random(0)
    check, started = assert_recovers(flags), time.perf_counter()
    run_train(fresh(), **flags)
    duration, kills = time.perf_counter() - started, 0
    while kills < 20:
        folder = fresh()
        for _ in range(5):
            moment = random.uniform(0, duration / 2)
            outcome = doomed.run_doomed(folder, flags, doomed.killed_after, moment)
            assert outcome in (0, -signal.SIGKILL)
            kills += bool(outcome)
        check(folder)


def test_sigkill_halfway_through_each_kind_of_write(on_tree, fresh, assert_recovers):
    check, folder = assert_recovers(on_tree), fresh()
    translator = ("attempt-1/*checkpoint.pt", "*model.pt")
    for pattern in ("*.pixels", *translator, "run/results.jsonl", "run/*checkpoint.pt", "*.pkl"):
        fate = doomed.killed_halfway_through, folder.parent, pattern
        assert doomed.run_doomed(folder, on_tree, *fate) == -signal.SIGKILL
    check(folder)


def test_writes_that_the_system_cuts_short(on_tree, fresh, assert_recovers):
    check, folder = assert_recovers(on_tree), fresh()
    for size in (0, 5_000, 20_000, 100_000):
        line = doomed.run_doomed(folder, on_tree, doomed.unable_to_write_more_than, size)
        assert line.startswith("error: ")
        assert "File too large" in line
    check(folder)


def test_a_disk_that_fills_during_a_run(fresh, assert_recovers, monkeypatch, capsys):
    check, folder, writes = assert_recovers(QUICK), fresh(), count()

    def fill(descriptor):
        if next(writes) > 5:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill)
        assert "No space left" in refusal(folder, **QUICK)
    check(folder)
    assert "Resuming after step" in capsys.readouterr().out


def test_a_cache_that_cannot_fit_is_refused_before_decoding(on_tree, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: type("Usage", (), {"free": 1000}))
    assert "decoding east needs" in refusal(tmp_path / "run", **on_tree)


def test_the_data_folder_may_be_read_only(on_tree, tree, tmp_path):
    def listing():
        return {path: path.stat().st_mtime_ns for path in (tree, *tree.rglob("*"))}

    before = listing()
    for path in before:
        path.chmod(0o555)
    run_train(tmp_path / "run", **on_tree)
    assert listing() == before  # root may write anyway


def test_a_truncated_checkpoint_is_named_and_nothing_is_removed(
    fresh, assert_recovers, monkeypatch
):
    check, folder = assert_recovers(QUICK), fresh()
    assert run_until_write(5, monkeypatch, folder, QUICK)
    os.truncate(folder / "checkpoint.pt", 1000)
    records = computed_records(folder)
    assert "checkpoint.pt is damaged" in refusal(folder, **QUICK)
    assert computed_records(folder) == records
    (folder / "checkpoint.pt").unlink()
    check(folder)

    for name in ("model_selected.pkl", "summary.json"):
        os.truncate(folder / name, 100)
    with pytest.raises(UserError, match="is damaged"):
        domainbed.load(folder)
    assert "summary.json is damaged" in refusal(folder, **QUICK)


@pytest.mark.parametrize("pattern", ["*.pixels", "*.facts", "model.pt", "config.yaml", "*.json"])
def test_a_truncated_cache_is_made_again(on_tree, tmp_path, pattern):
    run_train(tmp_path / "whole", **on_tree)
    files = list((tmp_path / "cache").rglob(pattern))
    assert files
    for file in files:
        os.truncate(file, file.stat().st_size // 2)
    run_train(tmp_path / "run", **on_tree)
    assert_same_models(tmp_path / "run", tmp_path / "whole")


def test_two_runs_cannot_share_a_folder(tmp_path):
    with prepare_run(tmp_path, **QUICK).folder.claimed():
        before = file_contents(tmp_path)
        assert "another run is using" in refusal(tmp_path, **QUICK)
        assert file_contents(tmp_path) == before


def exhaust_the_gpu():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB\nMore advice")


@pytest.mark.parametrize("exhaust", [exhaust_the_gpu, lambda: torch.empty(2**58)])
def test_running_out_of_memory(fresh, assert_recovers, monkeypatch, exhaust):
    check, folder, take_step = assert_recovers(QUICK), fresh(), Stepper.__call__
    with monkeypatch.context() as patch:
        patch.setattr(Stepper, "__call__", lambda s, n: exhaust() if n == 3 else take_step(s, n))
        assert "out of memory; lower batch_size" in refusal(folder, **QUICK)
    check(folder)


def test_weights_that_cannot_be_fetched(tmp_path, server):
    argv = as_argv({"dataset": "Debug224", "output_dir": tmp_path / "run"})
    command = [sys.executable, "-m", "domainbed.scripts.train", *argv]
    with processes.start(command, HF_ENDPOINT=server.url, HF_HOME=tmp_path / "empty") as process:
        output = process.communicate()[0]
    announcement, line = output.splitlines()
    assert announcement == "Downloading the weights of resnet50.tv_in1k"
    assert line.startswith("error: cannot load resnet50.tv_in1k")
    assert not (tmp_path / "run").exists()


def test_a_domain_with_one_image_can_be_held_out_but_not_trained_on(
    on_tree, tree, tmp_path, capsys
):
    for file in sorted(tree.glob("west/*/*"))[1:]:
        file.unlink()
    assert run_train(tmp_path / "run", **on_tree)["test"]["west"]["acc"] in (0, 1)
    collect_results.main(["--input_dir", str(tmp_path / "run"), "--html"])
    assert "west" in capsys.readouterr().out.partition("--------")[2]
    assert "west has too few images" in refusal(tmp_path / "no", **on_tree | {"test_envs": "east"})


def test_a_batch_larger_than_a_split_is_drawn_with_replacement(tmp_path):
    task = prepare_run(tmp_path, **with_hparams(QUICK, batch_size=500)).start()
    images, _ = task.fetch(0)
    assert (len(images), len(images.unique(dim=0))) == (1000, 26)
    assert Stepper(task)(0)["loss"].isfinite()


def test_json_as_it_comes_from_a_windows_file(tmp_path):
    typed = '\ufeff{\r\n  "lr": 1e-4,\r\n  "batch_size": 1E1\r\n}\r\n'
    hparams = prepare_run(tmp_path, dataset="Debug28", hparams=typed).hparams
    assert (hparams["lr"], hparams["batch_size"]) == (0.0001, 10)


def test_paths_with_spaces_and_accents(on_tree, tree, fresh):
    run_train(folder := fresh(), **on_tree)
    table = folder / "résultats finaux.csv"
    predict.main(as_argv({"run_dir": folder, "input": tree / "west", "output": table}))
    assert f"{tree}/west/flat/0.png," in table.read_text("utf-8")
