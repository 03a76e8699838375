import errno
import fcntl
import shutil
import sys

import psutil
import pytest

from sweeps.errors import SweepError
from sweeps.folder import JOB_LOCK, SweepFolder
from sweeps.jobs import Job
from sweeps.locks import is_held, locked
from tests.processes import finish, start

JOB = Job("a", "module", {}, "folder", needs="first")


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a/failed.txt": "error: no data", "a/err.txt": "a warning"}, "error: no data"),
        ({"a/failed.txt": ""}, "the disk was full"),
        ({"a/err.txt": "first\nValueError: bad\n\n"}, "err.txt ends with: ValueError: bad"),
        ({"a/.slurm": "7_1", "slurm/7_1_0_log.err": "oom-kill event\n"}, "oom-kill event"),
        ({"a/.slurm": "7_1", "first/failed.txt": "diverged"}, "first failed: diverged"),
    ],
)
def test_a_job_that_stopped_always_has_a_cause(tmp_path, files, cause):
    write(tmp_path, files)
    assert cause in SweepFolder(str(tmp_path)).cause(JOB)


def test_looking_at_a_lock_only_reads(tmp_path):
    script = f"""
import os, sys
from sweeps.folder import SweepFolder
from sweeps.jobs import Job
def only_read(event, arguments):
    assert event != "open" or not arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
sys.addaudithook(only_read)
print(*(SweepFolder({str(tmp_path)!r}).state(Job(name, "", {{}}, None)) for name in "ab"))
"""
    write(tmp_path, {f"{name}/{JOB_LOCK}": "" for name in "ab"})
    with locked(tmp_path / "a" / JOB_LOCK):
        assert finish(start([sys.executable, "-B", "-c", script])) == "running incomplete\n"


def test_a_file_system_without_locks_gets_a_remedy(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    write(tmp_path, {"lock": ""})
    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.raises(SweepError, match="no working locks; put the sweep on another"):
        SweepFolder(str(tmp_path)).add_jobs([JOB])
    with pytest.raises(SweepError, match="no working locks"):
        is_held(tmp_path / "lock")


def test_no_file_is_open_while_its_folder_is_removed(tmp_path, monkeypatch):
    def remove_as_nfs_does(folder, remove=shutil.rmtree):
        assert not [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]
        remove(folder)

    write(tmp_path, {"a/checkpoint.pt": ""})
    monkeypatch.setattr(shutil, "rmtree", remove_as_nfs_does)
    assert SweepFolder(str(tmp_path)).delete_unless_live(JOB)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", ["{", "[]", '{"format": 1, "jobs": [1]}', "[" * 2000], ids=len)
def test_a_damaged_plan_is_named(tmp_path, text):
    write(tmp_path, {"sweep.json": text})
    with pytest.raises(SweepError, match=r"sweep\.json is damaged"):
        SweepFolder(str(tmp_path)).planned_jobs()
