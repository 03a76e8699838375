import io
import json
import shlex
import subprocess
import sys

import pytest

from domainbed import command_launchers
from domainbed.algorithms import ALGORITHMS, ModelBased, get_algorithm_class
from domainbed.config.sweep import RULES
from domainbed.core import catalog
from domainbed.datasets import DATASETS
from domainbed.model_selection import METHODS
from domainbed.reports.records import read_runs
from domainbed.reports.replay import replay_command
from domainbed.scripts import common, sweep, train
from domainbed.sweeping.checks import check_flags
from domainbed.sweeping.planning import plan_jobs
from mbdg_wilds import __main__ as wilds_trainer
from mbdg_wilds.stand_in import write_camelyon17
from sweeps.folder import SweepFolder
from sweeps.grid import EXAMPLES
from tests.helpers import GOLDEN, as_argv, assert_same_models, computed_records, file_contents


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # for the workers
    return tmp_path / "my sweep"


def plan(root, **flags):
    flags = {"output_dir": root, "data_dir": "data"} | flags
    return plan_jobs(sweep.parse_args(["launch", *as_argv(flags)]))


def run(command, root, **flags):
    """The one line of error, if it fails."""
    argv = [command, "--skip_confirmation", *as_argv(flags | {"output_dir": root})]
    try:
        common.run_command(lambda: sweep.main(argv))
    except SystemExit as stop:
        return stop.code


def test_the_catalog_agrees_with_the_registries():
    assert set(ALGORITHMS) <= set(catalog.ALGORITHM_ORDER)
    assert set(DATASETS) <= set(catalog.DOMAINS)
    model_based = {name for name in ALGORITHMS if issubclass(get_algorithm_class(name), ModelBased)}
    assert model_based == set(catalog.MODEL_BASED)
    assert tuple(METHODS) == RULES


def test_golden_jobs(tmp_path, monkeypatch, capsys):
    golden = json.loads((GOLDEN / "sweep/jobs.json").read_text())
    monkeypatch.chdir(tmp_path)
    sweep.main([*golden["argv"], "--skip_confirmation"])
    jobs = SweepFolder("sweep").planned_jobs()
    assert [[job.name, *map(job.flags.get, golden["columns"][1:])] for job in jobs] == golden[
        "jobs"
    ]
    assert f"Dummy launcher: {golden['first_command']}\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "count"),
    [
        ({}, 600),
        ({"selection": ["training_domain", "oracle"]}, 240),
        ({"single_test_envs": True}, 240),
        ({"selection": "leave_one_out", "test_envs": "s"}, 240),
        ({"selection": "translated", "test_envs": "s"}, 60 + 3),
    ],
)
def test_only_the_jobs_that_the_rules_need(root, flags, count):
    assert len(plan(root, datasets="pacs", algorithms="erm", **flags)) == count


def test_one_translator_for_each_trial_and_held_out_set(root):
    jobs = plan(root, datasets="PACS", algorithms=["MBDG", "MBDA", "ERM"], single_test_envs=True)
    translators = {job.name: job.flags for job in jobs if job.module.endswith("munit")}
    assert len(translators) == 3 * 4
    for job in jobs[12:]:
        assert (job.needs is None) == (job.flags["algorithm"] == "ERM")
        if job.needs:
            assert all(
                translators[job.needs][k] == job.flags[k] for k in ("test_envs", "trial_seed")
            )
            assert translators[job.needs]["max_cpu_hours"] == 3  # nobody asked for it by name


@pytest.mark.parametrize(
    ("algorithm", "hparams", "count"),
    [
        ("MBDG", {"translator": "randconv"}, 0),
        ("MBDG", {"mbdg_model_path": "mine.pt"}, 0),
        ("MBDG", {"translator": ["munit", "colour"]}, 1),
        ("ERM", {"translated_fraction": 0.5, "translator": "munit"}, 1),
        ("ERM", {"translated_fraction": 0.5, "translator": "fourier"}, 0),
    ],
)
def test_only_a_default_munit_gets_a_job(root, algorithm, hparams, count):
    flags = {"datasets": "PACS", "test_envs": 0, "single_test_envs": True, "n_trials": 1}
    jobs = plan(root, algorithms=algorithm, hparams=hparams, **flags)
    assert len(jobs) == 20 + count
    assert "max_cpu_hours" not in jobs[0].flags


@pytest.mark.parametrize("name", [path.stem for path in EXAMPLES.glob("*.yaml")])
def test_shipped_grids_plan_valid_jobs(root, name):
    jobs = plan(root, grid=name)
    check_flags(jobs)
    assert len(jobs) > 4


def test_a_grids_values_mean_what_was_typed(root, tmp_path):
    names = ["001", "010", "2020_01", "no", "1e3", "1.50", "2020-01-02", "7"]
    (tmp_path / "grid.yaml").write_text(
        f"flags: {{dataset: ImageFolder, algorithm: ERM, test_envs: [{', '.join(names)}],\n"
        "  eager: yes, holdout_fraction: 0.50}\n"
        "hparams: {lr: 1e-4, pretrained: no, translator: [[randconv, fourier]]}"
    )
    jobs = plan(root, grid=tmp_path / "grid.yaml")
    assert [list(map(str, job.flags["test_envs"])) for job in jobs] == [[name] for name in names]
    assert (jobs[0].flags["eager"], jobs[0].flags["holdout_fraction"]) == (True, 0.5)
    hparams = {"lr": 0.0001, "pretrained": False, "translator": ["randconv", "fourier"]}
    assert json.loads(jobs[0].flags["hparams"]) == hparams


@pytest.fixture
def grid(tree, tiny_config, tmp_path):
    flags = {"dataset": "ImageFolder", "test_envs": "west", "steps": 3}
    hparams = {
        "image_size": 16,
        "cnn_width": 8,
        "batch_size": 4,
        "mbdg_config_path": str(tiny_config),
    }
    blocks = [
        {
            "flags": flags | {"algorithm": ["MBDG", "MBDA"]},
            "hparams": hparams | {"lr": [0.01, 1e30]},
        }
    ]
    (tmp_path / "grid.yaml").write_text(json.dumps(blocks))
    return {"grid": tmp_path / "grid.yaml", "data_dir": tree}


@pytest.mark.slow
def test_from_one_command_to_a_report(root, grid, tmp_path, monkeypatch, capsys):
    assert run("launch", root, **grid) == "error: 2 job(s) failed; launch again to retry them"
    assert "5 jobs: 3 done, 2 failed" in capsys.readouterr().out
    assert "try a lower learning rate" in (root / "report.html").read_text("utf-8")
    assert len(list(tmp_path.glob("cache/**/attempt-1"))) == 1
    assert run("status", root) is not None
    assert capsys.readouterr().out.count("try a lower learning rate") == 2

    # A job in a warm worker equals the same job alone, which its replay command runs.
    last = max(read_runs(root).runs, key=lambda run: (run.folder / "done").stat().st_mtime)
    monkeypatch.chdir(tmp_path)
    train.main(shlex.split(replay_command(last))[3:])
    assert computed_records(last.folder) == computed_records(tmp_path / "replay")
    assert_same_models(last.folder, tmp_path / "replay")

    finished = file_contents(last.folder)
    assert last.folder / "checkpoint.pt" not in finished
    assert run("delete_incomplete", root) is None
    moved, commands = grid["data_dir"].rename(tmp_path / "moved"), []
    monkeypatch.setitem(command_launchers.REGISTRY, "mine", commands.extend)
    run("launch", root, **grid | {"data_dir": moved}, command_launcher="mine")
    assert [("1e+30" in line, str(moved) in shlex.split(line)) for line in commands] == [
        (True, True)
    ] * 2
    assert file_contents(last.folder) == finished


def test_a_wilds_grid_trains_its_translator_first(root, tiny_config, tmp_path, capsys):
    write_camelyon17(tmp_path, patches=100)
    flags = {
        "dataset": "camelyon17",
        "train_alg": "mbdg-reg",
        "architecture": "mnist_cnn",
        "image_size": 16,
        "n_epochs": 1,
        "munit_config_path": str(tiny_config),
    }
    (tmp_path / "grid.yaml").write_text(json.dumps({"command": "wilds", "flags": flags}))
    trained = []
    for job in plan(root, grid=tmp_path / "grid.yaml", data_dir=tmp_path):
        wilds_trainer.main(job.argv(str(root)))
        trained.append("Training a translator" in capsys.readouterr().out)
    assert trained == [True, False]


def test_domainbeds_finished_jobs_are_recognised_after_the_data_moved(root):
    flags = {"datasets": "VLCS", "algorithms": "ERM", "n_trials": 1, "n_hparams": 1}
    job = plan(root, **flags)[0]
    (root / job.name).mkdir(parents=True)
    (root / job.name / "done").touch()
    args = job.flags | {"steps": None, "output_dir": "elsewhere"}
    (root / job.name / "results.jsonl").write_text(
        json.dumps({"args": args, "hparams": {}, "step": 0})
    )
    assert plan(root, **flags, data_dir="moved")[0].name == job.name


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"algorithms": "MBGD"}, "did you mean 'MBDG'"),
        ({"hparams": {"learning_rate": 1}}, "unknown hyperparameter"),
        ({"hparams": "{"}, "not valid JSON"),
        ({"datasets": "PACS"}, "PACS needs --data_dir"),
        ({"test_envs": 9}, "there is no domain '9'"),
        ({"command_launcher": "slrum"}, "did you mean 'slurm'"),
        ({"command_launcher": "multi_gpu", "n_trials": 1}, "no GPU is visible"),
        ({"grid": "absent.yaml"}, "absent.yaml"),
        ({"n_hparams": 10**8}, "the limit is 1,000,000"),
        ({"n_hparams_from": 20}, "below --n_hparams"),
        ({"slurm": "time=4h"}, "must be a time limit"),
    ],
)
def test_typos_stop_a_sweep_before_any_job(root, flags, cause):
    assert cause in run("launch", root, **{"datasets": "Debug28", "algorithms": "ERM"} | flags)
    assert not list(root.glob("*/"))


def test_nothing_starts_without_a_yes(root, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
    with pytest.raises(SystemExit, match="not confirmed"):
        common.run_command(
            lambda: sweep.main(["launch", *as_argv({"output_dir": root, "grid": "embedded"})])
        )
    assert "About to launch 6 job(s)" in capsys.readouterr().out
    assert not root.exists()


def test_status_and_tables_do_not_import_torch(root):
    run("launch", root, grid="embedded", command_launcher="dummy")
    for argv in (["sweep", "status", "--output_dir"], ["collect_results", "--input_dir"]):
        python = [sys.executable, "-X", "importtime", "-m", f"domainbed.scripts.{argv[0]}"]
        result = subprocess.run([*python, *argv[1:], root], capture_output=True, text=True)
        assert "6 not launched" in result.stdout or "no result" in result.stderr
        assert " torch" not in result.stderr
