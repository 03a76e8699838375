"""Which translator a run gets, and what that translator may have seen."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from domainbed.scripts import train_munit
from munit import load_config, load_translator
from munit.translator import GeneratorPair
from tests.helpers import (
    as_argv,
    assert_identical,
    assert_same_models,
    prepare_run,
    read_records,
    refusal,
    run_train,
    start_train,
    with_hparams,
)


@pytest.fixture
def munit_flags(tree, tiny_config):
    return {
        "dataset": "ImageFolder",
        "data_dir": tree,
        "test_envs": "west",
        "image_size": 16,
        "config": tiny_config,
    }


@pytest.fixture
def own_model(munit_flags, tmp_path):
    train_munit.main(as_argv(munit_flags | {"output_path": tmp_path / "own"}))
    return tmp_path / "own" / "model.pt"


def using(flags, model):
    hparams = {name: value for name, value in flags["hparams"].items() if "config" not in name}
    return flags | {"hparams": hparams | {"mbdg_model_path": model}}


def generators(summary):
    checkpoint = torch.load(summary["translator"]["path"])
    return checkpoint["a"], checkpoint["b"], checkpoint["record"]["image_ids"]


def paint_over(paths):
    random = np.random.default_rng(1)
    for path in paths:
        Image.fromarray(random.integers(0, 256, (20, 20, 3), dtype=np.uint8)).save(path)


def test_scrambling_the_held_out_domain_changes_nothing_but_its_score(
    on_tree, tree, tmp_path, monkeypatch
):
    before = run_train(tmp_path / "before", **on_tree)
    paint_over(tree.glob("west/*/*.png"))
    for index in range(5):
        (tree / f"west/flat/{index}.png").rename(tree / f"west/tall/was flat {index}.png")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another cache"))
    after = run_train(tmp_path / "after", **on_tree)

    assert before["data_fingerprint"] != after["data_fingerprint"]
    assert before["test"] != after["test"]
    assert before["translator"]["path"] != after["translator"]["path"]
    assert_identical(generators(before), generators(after))
    assert_same_models(tmp_path / "before", tmp_path / "after")
    assert (before["step"], before["validation"]) == (after["step"], after["validation"])


def test_validation_images_do_not_reach_the_translator(on_tree, tree, tmp_path, monkeypatch):
    run = prepare_run(tmp_path / "before", **on_tree)
    before, files = run.execute(), sorted(tree.glob("east/*/*.png"))
    paint_over(files[item] for item in run.data.out_splits[0].items)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another cache"))
    assert_identical(generators(before), generators(run_train(tmp_path / "after", **on_tree)))


def test_a_default_translator_serves_exactly_its_images_and_config(on_tree, tiny_config, tmp_path):
    def path(flags):
        return prepare_run(tmp_path, **flags).hparams["mbdg_model_path"]

    base = path(on_tree)
    assert path(on_tree | {"algorithm": "MBDA", "seed": 1, "hparams_seed": 2}) == base
    changes = [{"trial_seed": 1}, {"test_envs": "east"}, {"holdout_fraction": 0.3}]
    others = [path(on_tree | change) for change in changes]
    others.append(path(with_hparams(on_tree, image_size=20)))
    tiny_config.write_text(tiny_config.read_text() + "lr: 0.01")
    others.append(path(on_tree))
    paint_over(on_tree["data_dir"].glob("east/*/*.png"))
    assert len({base, *others, path(on_tree)}) == 7


@pytest.mark.slow
def test_jobs_that_start_together_train_one_translator(on_tree, tiny_config, tmp_path):
    tiny_config.write_text(tiny_config.read_text().replace("max_iter: 4", "max_iter: 10"))
    jobs = [start_train(tmp_path / f"run{seed}", **on_tree, seed=seed) for seed in range(2)]
    output = "".join(job.communicate()[0] for job in jobs)
    assert [job.returncode for job in jobs] == [0, 0], output
    assert output.count("Training a translator") == 1


def test_train_finds_what_train_munit_left_in_the_cache(on_tree, munit_flags, tmp_path, capsys):
    train_munit.main(as_argv(munit_flags))
    folder = Path(run_train(tmp_path / "run", **on_tree)["translator"]["path"]).parent
    assert capsys.readouterr().out.count("Training a translator") == 1
    assert Image.open(folder / "samples.png").size == (16 * 17 * 4, 5 * 17 * 4)
    assert load_translator(folder / "model.pt", folder / "config.yaml").pixel_range == "[-1, 1]"


def test_recorded_hyperparameters_replay_a_run(on_tree, tmp_path):
    run_train(tmp_path / "first", **on_tree)
    run_train(
        tmp_path / "again", **on_tree | {"hparams": read_records(tmp_path / "first")[0]["hparams"]}
    )
    assert_same_models(tmp_path / "first", tmp_path / "again")


def test_a_translator_that_saw_held_out_or_validation_images_is_refused(
    on_tree, own_model, tree, tmp_path
):
    flags, folder = using(on_tree, own_model), tmp_path / "run"
    assert "held-out domain east" in refusal(folder, **flags | {"test_envs": "east"})
    assert "validation images" in refusal(folder, **flags, trial_seed=1)
    (tree / "east").rename(tree / "renamed")
    assert "held-out domain renamed" in refusal(folder, **flags | {"test_envs": "renamed"})
    assert not folder.exists()


def test_a_file_that_is_in_two_domains_is_no_leak(on_tree, own_model, tree, tmp_path):
    shutil.copytree(tree / "east/flat", tree / "west/flat/copies")
    report = run_train(tmp_path / "run", **using(on_tree, own_model), copies="keep")["translator"]
    assert report["provenance"] == "in-splits of ImageFolder east, north"


@pytest.fixture
def foreign_model(tiny_config, tmp_path):
    """In the original's layout, with no record or pixel range, and deaf to its style code."""
    (tmp_path / "foreign/checkpoints").mkdir(parents=True)
    config = tiny_config.read_text().replace("min_diversity: 0\n", "")
    (tmp_path / "foreign/config.yaml").write_text(config)
    pair = GeneratorPair(3, load_config(tiny_config))
    torch.nn.init.zeros_(pair.b.mlp.model[0].fc.weight)
    torch.save(pair.to_checkpoint(), path := tmp_path / "foreign/checkpoints/gen_00000001.pt")
    return path


def test_a_foreign_translator_is_measured_and_marked(on_tree, foreign_model, tmp_path, capsys):
    report = run_train(tmp_path / "run", **using(on_tree, foreign_model))["translator"]
    assert report["provenance"] == "provenance unknown"
    assert report["diversity"] == pytest.approx(0, abs=1e-4)
    output = capsys.readouterr().out
    assert f"pixel range {report['pixel_range']} (found by reconstruction)" in output
    assert "Warning: its style code changes too little" in output
    assert "provenance unknown" in output.splitlines()[-1]


def test_a_translator_for_other_channels_is_refused(foreign_model, tiny_config, tmp_path):
    torch.save(GeneratorPair(1, load_config(tiny_config)).to_checkpoint(), foreign_model)
    flags = {
        "dataset": "Debug28",
        "algorithm": "MBDG",
        "hparams": {"mbdg_model_path": foreign_model},
    }
    assert "takes 1-channel images, and these have 3" in refusal(tmp_path / "run", **flags)


def test_a_collapsed_translator_is_retrained_and_never_used(on_tree, tiny_config, tmp_path, capsys):
    tiny_config.write_text(tiny_config.read_text().replace("min_diversity: 0", "min_diversity: 99"))
    assert "failed 3 times: its style code" in refusal(tmp_path / "run", **on_tree)
    assert capsys.readouterr().out.count("is rejected") == 3
    assert not (tmp_path / "run/results.jsonl").exists()
    attempts = tmp_path.glob("cache/**/attempt-*/model.pt")
    assert len({attempt.read_bytes() for attempt in attempts}) == 3
