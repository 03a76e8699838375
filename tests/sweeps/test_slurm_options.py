import pytest

from sweeps.errors import SweepError
from sweeps.slurm_options import DEFAULTS, read_options


@pytest.mark.parametrize(
    ("typed", "minutes"),
    [
        ("90", 90),
        ("90:30", 91),
        ("10:00:00", 600),
        ("2-3", 51 * 60),
        ("0-3:15", 195),
        ("1-00:00:01", 1441),
    ],
)
def test_each_of_slurms_spellings_of_time(typed, minutes):
    assert read_options([f"time={typed}"])["time"] == minutes


def test_each_option_gets_the_type_that_submitit_takes():
    typed = [
        *("wckey=", "use_srun=False", "exclusive=user", "qos=", "nodes=2", "account=007"),
        *("srun_args=--cpu-bind=none -v", "setup=module load cuda", "setup=export A=1"),
        *("additional_parameters=nice=10", 'additional-parameters={"no-kill": true}'),
    ]
    assert read_options(typed) == DEFAULTS | {
        "wckey": "",
        "use_srun": False,
        "exclusive": "user",
        "nodes": 2,
        "account": "007",
        "srun_args": ["--cpu-bind=none", "-v"],
        "setup": ["module load cuda", "export A=1"],
        "additional_parameters": {"nice": "10", "no_kill": True},
    }


@pytest.mark.parametrize(
    ("typed", "dropped"),
    [
        ("gres=gpu:a100:1", {"gpus_per_node"}),
        ("gres=tmpfs:10G", set()),
        ("gpus_per_task=1", {"gpus_per_node"}),
        ("additional_parameters=gpus=2", {"gpus_per_node"}),
        ("gpus_per_node=0", {"gpus_per_node"}),
        ("cpus_per_gpu=8", {"cpus_per_task"}),
    ],
)
def test_defaults_give_way(typed, dropped):
    assert DEFAULTS.keys() - read_options([typed]).keys() == dropped


def test_a_type_of_gpu_can_be_named():
    assert read_options(["gpus_per_node=a100:2"])["gpus_per_node"] == "a100:2"


@pytest.mark.parametrize(
    "typed",
    ["time=4h", "time=0", "nodes=two", "use_srun=maybe", "mem", "qos=a\nb", "srun_args='"],
)
def test_refusals(typed):
    with pytest.raises(SweepError, match="--slurm"):
        read_options([typed])
