"""Whole runs that fall back, or that change how they execute part of the way."""

import gc
import os
import sys
import weakref

import pytest

from tests.emulated_graphs import emulate_graphs, fail_to_capture
from tests.helpers import (
    Killed,
    assert_same_models,
    computed_records,
    prepare_run,
    run_train,
    with_hparams,
)


@pytest.fixture
def quick(on_tree):
    flags = with_hparams(on_tree, translator="colour") | {"steps": 7}
    del flags["hparams"]["mbdg_config_path"]
    return flags


def of_each_attempt(summary, *names):
    return [tuple(attempt[name] for name in names) for attempt in summary["execution"]]


def die_in_place_of_a_restart(monkeypatch):
    def die(*_):
        raise Killed

    monkeypatch.setattr(sys, "orig_argv", ["python", "-m", "domainbed.scripts.train"])
    monkeypatch.setattr(os, "execv", die)


def test_a_run_whose_capture_fails_ends_with_the_plain_result(quick, tmp_path, monkeypatch):
    run_train(tmp_path / "plain", **quick)
    fail_to_capture(monkeypatch)
    reason = ["no CUDA graphs: a capture failed: injected"]
    in_python = run_train(tmp_path / "in python", **quick)
    assert of_each_attempt(in_python, "first_step", "graphs", "fallbacks") == [(0, False, reason)]

    die_in_place_of_a_restart(monkeypatch)
    with pytest.raises(Killed):
        run_train(tmp_path / "command", **quick)
    restarted = run_train(tmp_path / "command", **quick)
    assert of_each_attempt(restarted, "first_step", "fallbacks") == [(0, []), (3, reason)]
    for name in ("in python", "command"):
        assert computed_records(tmp_path / name) == computed_records(tmp_path / "plain")
        assert_same_models(tmp_path / name, tmp_path / "plain")


def test_a_run_that_died_is_finished_eagerly_and_says_so(quick, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        fail_to_capture(patch)
        die_in_place_of_a_restart(patch)
        with pytest.raises(Killed):
            run_train(tmp_path / "run", **quick)
    summary = run_train(tmp_path / "run", **quick, eager=True, device="cpu")
    assert of_each_attempt(summary, "first_step", "eager", "device", "precision") == [
        (0, False, "cpu", "float32"),
        (3, True, "cpu", "float32"),
    ]
    assert summary["seconds"] == pytest.approx(sum(own["seconds"] for own in summary["execution"]))
    assert summary["seconds"] > 0


def test_a_users_own_function_is_never_captured(quick, tmp_path, monkeypatch):
    graphs = emulate_graphs(monkeypatch)
    summary = run_train(tmp_path / "run", **with_hparams(quick, translator="torch:sqrt"))
    assert (graphs, of_each_attempt(summary, "graphs", "fallbacks")) == ([], [(False, [])])


def test_no_graph_outlives_its_run(on_tree, tmp_path, monkeypatch):
    graphs, alive = emulate_graphs(monkeypatch), []
    run = prepare_run(tmp_path / "run", **on_tree)

    def note_what_is_left():
        references = list(map(weakref.ref, graphs))
        graphs.clear()
        alive.extend(reference() is not None for reference in references)

    run.save_inputs = lambda folder: note_what_is_left()  # the translator has just trained
    monkeypatch.setattr(gc, "collect", lambda: 0)
    assert of_each_attempt(run.execute(), "graphs") == [(True,)]
    note_what_is_left()
    assert alive == [False, False]
