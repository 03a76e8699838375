import json
import os
import signal
import sys
import time
from unittest.mock import patch

import psutil
import pytest

from domainbed.command_launchers import REGISTRY
from domainbed.config.sweep import LaunchConfig
from sweeps import slurm
from sweeps.errors import SweepError
from sweeps.folder import JOB_LOCK, SweepFolder
from sweeps.jobs import Job
from sweeps.local import run_locally
from sweeps.locks import locked
from sweeps.slurm_options import read_options
from tests.processes import finish, start

LAUNCH = (
    # A test run in the background inherits an ignored SIGINT.
    "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
    "import sys; from sweeps.folder import SweepFolder; from sweeps.local import run_locally;"
    "run_locally(sys.argv[1], SweepFolder(sys.argv[1]).planned_jobs(), [{}])"
)


def toy(name, needs=None, **flags):
    return Job(name, "tests.toy_job", flags, "folder", needs)


def starts(root):
    path = root / "starts.txt"
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def states(root, jobs):
    return [SweepFolder(str(root)).state(job) for job in jobs]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_failures_have_causes_and_stop_only_their_dependents(tmp_path):
    jobs = [toy("after", "first"), toy("first"), toy("orphan", "refuse")]
    jobs += [toy(act, act=act) for act in ("refuse", "raise", "die")] + [
        toy("flag", typo=1),
        toy("last"),
    ]
    run_locally(str(tmp_path), jobs, [{}])
    assert states(tmp_path, jobs) == ["done", "done", *["failed"] * 5, "done"]
    assert list(map(SweepFolder(str(tmp_path)).cause, jobs[2:6])) == [
        "refuse failed: error: no such thing",
        "error: no such thing",
        "RuntimeError: a bug",
        "its process was killed by SIGKILL",
    ]
    assert "unrecognized arguments: --typo" in SweepFolder(str(tmp_path)).cause(jobs[6])
    process = {name: pid for name, pid, _ in starts(tmp_path)}
    assert list(process) == ["first", "refuse", "raise", "die", "last", "after"]
    assert process["last"] == process["after"] != process["first"]  # warm, but new after a failure


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_launcher_leaves_no_orphan_and_no_false_state(tmp_path, stop):
    jobs, sweep = (
        [toy("a"), toy("b", until=str(tmp_path / "go")), toy("c")],
        SweepFolder(str(tmp_path)),
    )
    sweep.add_jobs(jobs)
    with start([sys.executable, "-c", LAUNCH, tmp_path]) as launcher:
        wait_until(lambda: len(starts(tmp_path)) == 2)
        assert states(tmp_path, jobs) == ["done", "running", "queued"]
        assert not any(map(SweepFolder(str(tmp_path)).delete_unless_live, jobs))
        worker = psutil.Process(int(starts(tmp_path)[1][1]))
        launcher.send_signal(stop)
        launcher.communicate(timeout=30)
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    assert states(tmp_path, jobs) == ["done", "incomplete", "not launched"]
    assert list(map(SweepFolder(str(tmp_path)).delete_unless_live, jobs)) == [False, True, False]


def test_two_launchers_never_run_the_same_job(tmp_path):
    jobs = [toy(f"job{n}", until=str(tmp_path / "go")) for n in range(8)]
    SweepFolder(str(tmp_path)).add_jobs(jobs)
    launchers = [start([sys.executable, "-c", LAUNCH, tmp_path]) for _ in range(2)]
    wait_until(lambda: len(starts(tmp_path)) == 2)
    (tmp_path / "go").touch()
    finish(*launchers)
    assert sorted(name for name, *_ in starts(tmp_path)) == [job.name for job in jobs]


def test_a_job_can_ask_for_a_new_process(tmp_path):
    run_locally(str(tmp_path), jobs := [toy("a", act="restart")], [{}])
    assert states(tmp_path, jobs) == ["done"]
    assert len({pid for _, pid, _ in starts(tmp_path)}) == 2


def test_a_plug_in_or_a_deterministic_job_shares_its_process_with_no_other(tmp_path):
    acts = ["a", "b", "my.module:Class", "my.module:Class", '{"translator": "mine:swap"}', "c", "d"]
    jobs = [toy(f"job{n}", act=act) for n, act in enumerate(acts)]
    run_locally(str(tmp_path), [*jobs, toy("last", deterministic=True)], [{}])
    processes = [pid for _, pid, _ in starts(tmp_path)]
    assert list(map(processes.index, processes)) == [0, 0, 2, 3, 4, 5, 5, 7]


def test_a_slurm_task_waits_for_the_lock_and_outlives_slurms_signals(tmp_path):
    job = toy("a", until=str(tmp_path / "go"))
    SweepFolder(str(tmp_path)).add_jobs([job])
    task = (
        "import sys; from sweeps.folder import SweepFolder; from sweeps.slurm import _RunJob;"
        "print(flush=True); _RunJob()(sys.argv[1], *SweepFolder(sys.argv[1]).planned_jobs())"
    )
    (tmp_path / "a").mkdir()
    with locked(tmp_path / "a" / JOB_LOCK):
        process = start([sys.executable, "-c", task, tmp_path])
        process.stdout.readline()
        time.sleep(1.5)  # for the worker to give up once
    wait_until(lambda: starts(tmp_path))
    for number in (signal.SIGTERM, signal.SIGUSR2):
        os.kill(int(starts(tmp_path)[0][1]), number)
    (tmp_path / "go").touch()
    finish(process)
    assert states(tmp_path, [job]) == ["done"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_fails_the_job_with_its_cause_and_keeps_the_plan(tmp_path, capsys):
    jobs, sweep = [toy("a", act="refuse"), toy("b")], SweepFolder(str(tmp_path))
    sweep.add_jobs(jobs)
    (tmp_path / "a").mkdir()
    for name in ("a/job.log", ".partial-sweep.json"):
        (tmp_path / name).symlink_to("/dev/full")
    run_locally(str(tmp_path), jobs, [{}])
    assert states(tmp_path, jobs) == ["failed", "done"]
    assert "No space left" in sweep.cause(jobs[0])
    with pytest.raises(SweepError, match=r"cannot write .*sweep.json: No space left"):
        sweep.add_jobs([toy("c")])
    assert sweep.planned_jobs() == jobs


def test_multi_gpu_uses_the_visible_devices(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    args = LaunchConfig(output_dir=str(tmp_path), jobs_per_device=2)
    REGISTRY["multi_gpu"].launch([toy(f"job{n}") for n in range(4)], args)
    assert sorted(gpu for *_, gpu in starts(tmp_path)) == ["3", "3", "5", "5"]


STAND_IN_SLURM = """#!{python}
import json, os, pathlib, sys
path = pathlib.Path(sys.argv[0]).with_name("scripts.json")
scripts = json.loads(path.read_text()) if path.exists() else []
if sys.argv[0].endswith("sbatch"):
    path.write_text(json.dumps([*scripts, pathlib.Path(sys.argv[1]).read_text()]))
    print("Submitted batch job", len(scripts) + 1)
elif "--all" in sys.argv and "SQUEUE_PARTITION" not in os.environ:  # its partition is hidden
    for number in range(1, len(scripts) + 1):
        print(number, *(f"{{number}}_{{index}}" for index in range(3)), sep="\\n")
"""


def test_slurm_gets_arrays_behind_their_prerequisites_and_each_job_once(tmp_path, monkeypatch):
    (commands := tmp_path / "bin").mkdir()
    for name in ("sbatch", "squeue", "srun"):
        (commands / name).write_text(STAND_IN_SLURM.format(python=sys.executable))
        (commands / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(commands), prepend=":")
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    jobs = [toy("x", "second"), toy("y", "second"), toy("first"), toy("second")]
    assert (
        slurm.submit(str(tmp_path), jobs, read_options(["partition=fast", "gpus_per_node=0"])) == 4
    )
    prerequisites, dependents = json.loads((commands / "scripts.json").read_text())
    assert "--array=0-1" in prerequisites
    assert "--partition=fast" in prerequisites
    assert "--requeue" in prerequisites
    assert "--gpus" not in prerequisites
    assert "--dependency=afterok:1_1" in dependents
    assert states(tmp_path, jobs) == ["queued"] * 4
    assert slurm.submit(str(tmp_path), jobs, {}) == 0


@pytest.mark.parametrize(
    ("chosen", "jobs", "threads"), [(None, 1, None), (None, 3, "2"), ("5", 3, None)]
)
def test_local_workers_share_the_cores(tmp_path, monkeypatch, chosen, jobs, threads):
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": chosen} if chosen else {})
    with patch("domainbed.command_launchers.run_locally") as run:
        REGISTRY["local"].launch([], LaunchConfig(output_dir=str(tmp_path), jobs_per_device=jobs))
    assert [slot.get("OMP_NUM_THREADS") for slot in run.call_args.args[2]] == [threads] * jobs
