import json

import pytest

from domainbed.scripts import collect_results, sweep
from tests.helpers import GOLDEN


def test_a_job_is_launched_and_deleted(tmp_path):
    def job():
        return sweep.Job({"seed": 3}, str(tmp_path))

    assert job().state == sweep.Job.NOT_LAUNCHED
    sweep.Job.launch([job()], (commands := []).extend)
    assert commands == [
        f"python -m domainbed.scripts.train --output_dir {job().output_dir} --seed 3"
    ]
    assert job().state == sweep.Job.INCOMPLETE
    sweep.Job.delete([job()])
    assert job().state == sweep.Job.NOT_LAUNCHED


def test_the_listed_flags_name_the_golden_folders():
    golden = json.loads((GOLDEN / "sweep/jobs.json").read_text())
    given = sweep.parse_args(golden["argv"])
    listed = sweep.make_args_list(
        *(given.n_trials, given.datasets, given.algorithms, 0, given.n_hparams, given.steps),
        *(given.data_dir, given.task, 0.2, given.single_test_envs, given.hparams_text),
    )
    folders = [sweep.Job(flags, "").output_dir for flags in listed]
    assert folders == [name for name, *_ in golden["jobs"]]


def test_means_and_tables(capsys):
    mean, error, text = collect_results.format_mean([0.4, 0.6], latex=True)
    assert (mean, error, text) == (50, pytest.approx(10 / 2**0.5), r"50.0 $\pm$ 7.1")
    assert collect_results.format_mean([], latex=False) == (None, None, "X")
    collect_results.print_table([[1]], "Title", ["ERM"], ["Name", "+9%"], 4, latex=False)
    assert capsys.readouterr().out == "\n-------- Title\nName  +9%  \nERM   1    \n"
    collect_results.print_table([[1]], "Title", ["ERM"], ["Name", "+9%"])
    assert "Name & +9\\% \\\\\n\\midrule\nERM & 1 \\\\" in capsys.readouterr().out
