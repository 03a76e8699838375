"""Choosing a device, with stand-ins for the GPUs, and leaving the process as it was."""

import os
import random
import warnings
from contextlib import nullcontext, suppress
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from domainbed.config.shared import ExecutionConfig
from domainbed.core.errors import UserError
from domainbed.engine import device
from domainbed.engine.device import CPU, choose_device
from domainbed.engine.runtime import Runtime, seed_everything
from tests.helpers import read_records, refusal, run_train


@pytest.fixture
def two_gpus(monkeypatch):
    stand_ins = {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "get_device_name": lambda index: "GTX 1080",
        "get_device_capability": lambda index: (6, 1),
        "device": nullcontext,
        "empty_cache": Mock(),
        "reset_peak_memory_stats": Mock(),
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(device, "_run_a_kernel", kernel := Mock())
    return kernel


@pytest.mark.parametrize(
    ("requested", "chosen"),
    [(None, "cuda:0"), ("cuda", "cuda:0"), ("cuda:1", "cuda:1"), ("cpu", "cpu")],
)
def test_the_requested_device_is_used(two_gpus, requested, chosen, capsys):
    assert choose_device(requested) == torch.device(chosen)
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("requested", "cause"),
    [("cuda:2", "has 2 GPU"), *((name, "cpu, cuda or cuda:N") for name in ("gpu", "cuda:-1", ""))],
)
def test_a_device_that_does_not_exist_is_refused(two_gpus, requested, cause):
    with pytest.raises(UserError, match=cause):
        choose_device(requested)


def test_under_torchrun_each_process_takes_its_own_gpu_or_stops(two_gpus, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert choose_device().index == 1
    with pytest.raises(UserError, match="its own GPU"):
        choose_device("cuda:1")
    monkeypatch.setenv("LOCAL_RANK", "2")
    with pytest.raises(UserError, match="more processes"):
        choose_device()


def test_a_card_without_kernels_is_named(two_gpus, capsys):
    two_gpus.side_effect = RuntimeError("CUDA error: no kernel image is available\nand so on")
    assert choose_device() == CPU
    assert "no kernels for the GTX 1080 (sm_61)" in capsys.readouterr().out
    with pytest.raises(UserError, match="no kernels"):
        choose_device("cuda")


@pytest.mark.parametrize(("build", "cause"), [("13.0", "too old"), (None, "built without CUDA")])
def test_a_gpu_that_torch_cannot_see_is_explained(monkeypatch, capsys, build, cause):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setattr(torch.cuda, "init", Mock(side_effect=RuntimeError("The driver is too old")))
    monkeypatch.setattr("shutil.which", lambda name: name)
    assert choose_device() == CPU
    assert cause in capsys.readouterr().out
    monkeypatch.setattr("shutil.which", lambda name: None)  # a machine with no GPU
    assert choose_device() == CPU
    assert not capsys.readouterr().out
    with pytest.raises(UserError, match=cause):
        choose_device("cuda")


def global_state():
    return (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
        torch.are_deterministic_algorithms_enabled(),
        torch.backends.cudnn.benchmark,
        os.environ.get("CUBLAS_WORKSPACE_CONFIG"),
        list(warnings.filters),
    )


@pytest.mark.parametrize("deterministic", [False, True])
def test_even_a_failed_run_leaves_the_process_as_it_was(two_gpus, deterministic):
    before = global_state()
    with suppress(ZeroDivisionError), Runtime.started(ExecutionConfig(deterministic=deterministic)):
        seed_everything("a run")
        during = torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.benchmark
        raise ZeroDivisionError
    assert during == (deterministic, not deterministic)
    assert global_state() == before


def test_a_cpu_computes_in_bf16_only_if_asked(tmp_path):
    flags = {"dataset": "Debug28", "steps": 2, "hparams": {"cnn_width": 8, "batch_size": 2}}
    runs = {"float32": {}, "bfloat16": {"bf16": True}}
    for precision, more in runs.items():
        summary = run_train(tmp_path / precision, **flags, **more)
        assert summary["execution"][0]["precision"] == precision
    exact, rounded = (read_records(tmp_path / precision)[0]["loss"] for precision in runs)
    assert 0 < abs(exact - rounded) < 0.02
    assert "cannot go with" in refusal(tmp_path / "both", **flags, bf16=True, eager=True)
