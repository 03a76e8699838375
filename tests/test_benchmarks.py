"""The benchmark's plumbing. No test depends on a time."""

import pytest

from benchmarks import __main__ as benchmarks
from benchmarks.measuring import Command, CommandFailed, Timing, time_whole


@pytest.mark.slow
def test_an_original_that_cannot_run_gives_way_to_a_labelled_baseline(tmp_path, capsys):
    benchmarks.main(["translator-32", "run-pacs", "--mbdg", str(tmp_path), "--samples", "1"])
    output, errors = capsys.readouterr()
    assert "arobey1/mbdg cannot run the next case: ModuleNotFoundError" in errors
    assert "| Translator iteration, 32 px | our `--eager` |" in output
    assert "| run-pacs | **not measured**: whole runs need --data_dir |" in output


def test_a_command_that_fails_is_never_timed():
    with pytest.raises(CommandFailed, match="it broke"):
        time_whole(Command(["-c", "raise SystemExit('it broke')"], {}))


def test_a_timing_shows_its_median_and_spread():
    assert str(Timing([0.5, 1.2, 0.25], 1.26)) == "500 ms (250 to 1200), 1.3 GB"
