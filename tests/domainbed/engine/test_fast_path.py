"""The default path against `--eager`. What needs no GPU is checked without one."""

from unittest.mock import Mock

import pytest
import torch

from benchmarks.inputs import switching_at
from domainbed.algorithms import ALGORITHMS
from domainbed.engine.graphs import StepGraph
from domainbed.engine.runtime import Runtime
from domainbed.engine.steps import Stepper
from domainbed.runs.munit.run import MunitRun
from domainbed.runs.munit.training import MunitTraining
from munit import load_config
from tests.emulated_graphs import emulate_graphs
from tests.helpers import (
    assert_identical,
    assert_same_models,
    computed_records,
    prepare_run,
    run_train,
    with_hparams,
)
from tests.run_commands import default_dtype

ADAPTING = {"task": "domain_adaptation", "uda_holdout_fraction": 0.5}
VARIANTS = {
    "penalised": {"grad_penalty": 1, "mlp_dropout": 0.5},
    "lars": {"lars": True},
    "projected": {"is_project": True, "is_normalized": True, "is_flipped": False},
}
KINDS = [*ALGORITHMS, "MUNIT", "CDANN adapting", "MMD adapting", "DANN penalised"]
KINDS += ["ERMPlusPlus lars", "CAD projected"]


@pytest.fixture
def make_task(request, on_tree, tiny_config, tmp_path):
    def make(kind, **flags):
        if kind.endswith("UNet"):
            on_scans = request.getfixturevalue("on_scans")
            return prepare_run(tmp_path / "run", **on_scans | flags | {"algorithm": kind}).start()
        # One channel to a norm group, or long Adam steps, turn rounding into different runs.
        algorithm, _, variant = kind.replace("MUNIT", "ERM").partition(" ")
        hparams = {"cnn_width": 16, "lr": 1e-3, "mlp_width": 16} | switching_at(5, algorithm)
        own = with_hparams(on_tree, **hparams | VARIANTS.get(variant, {})) | flags
        own |= ADAPTING if variant == "adapting" else {}
        if not algorithm.startswith("MBD"):
            del own["hparams"]["mbdg_config_path"]
        run = prepare_run(tmp_path / "run", **own | {"algorithm": algorithm})
        if kind != "MUNIT":
            return run.start()
        config = MunitTraining(run.data, load_config(tiny_config)).config
        config.update(lr=1e-3, step_size=4)  # the rate changes after the step is captured
        return MunitRun(run.data, config, run.runtime, seed=0)

    return make


def losses(task, steps=13):
    take_step = Stepper(task)
    recorded = [{name: float(term) for name, term in take_step(n).items()} for n in range(steps)]
    assert take_step.path()["fallbacks"] == []  # or the safety net would hide a fault
    return recorded


def assert_follows(fast, eager, tolerance):
    for ours, plain in zip(fast, eager, strict=True):
        assert ours == pytest.approx(plain, rel=tolerance, abs=tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_fused_channels_last_steps_follow_eager_ones(make_task, kind):
    # In float32, rounding flips the odd ReLU, and that would hide a small real difference.
    with default_dtype(torch.float64):
        assert_follows(losses(make_task(kind)), losses(make_task(kind, eager=True)), 1e-6)


@pytest.mark.parametrize("kind", ["MBDG_DA", "MUNIT", "UNet"])
def test_bf16_steps_follow_float32_ones(make_task, kind, monkeypatch):
    exact = losses(make_task(kind), steps=3)
    monkeypatch.setattr(Runtime, "autocast_dtype", torch.bfloat16)
    rounded = losses(make_task(kind), steps=3)
    assert rounded != exact
    assert_follows(rounded, exact, 0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_replays_of_an_emulated_graph_equal_plain_steps(make_task, kind, monkeypatch):
    plain = make_task(kind)
    expected, graphs = losses(plain), emulate_graphs(monkeypatch)
    replayed = make_task(kind)
    assert losses(replayed) == expected
    assert_identical(replayed.algorithm.state_dict(), plain.algorithm.state_dict())
    assert graphs
    assert all(graph.replays > 1 for graph in graphs)


@pytest.mark.parametrize(
    ("draw", "complaint"),
    [(lambda x: x.sum().item(), "_local_scalar_dense"), (lambda x: torch.rand(()), "on the host")],
)
def test_the_emulated_graph_refuses_what_a_real_one_would_get_wrong(monkeypatch, draw, complaint):
    emulate_graphs(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        StepGraph().capture(lambda x: {"value": x * draw(x)}, [torch.ones(1)])


@pytest.mark.parametrize("kind", ["MBDG", "MUNIT", "DANN_UNet", "ARM", "DANN penalised"])
def test_the_modules_to_compile_trace_whole_and_keep_their_keys(make_task, kind):
    expected, task = losses(make_task(kind), steps=2), make_task(kind)
    keys = list(task.algorithm.state_dict())
    torch.compiler.reset()
    for module in task.modules_to_compile():
        module.compile(backend="aot_eager", fullgraph=True, dynamic=False)
    assert_follows(losses(task, steps=2), expected, 1e-3)
    assert list(task.algorithm.state_dict()) == keys


@pytest.fixture(params=["captured", "captured and compiled"])
def gpu_path(request, monkeypatch):
    torch.compiler.reset()
    compiles = "compiled" in request.param
    monkeypatch.setattr(Runtime, "compiling_pays", lambda self, _: compiles and not self.eager)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(None, 0.01), (torch.bfloat16, 0.05)])
def test_gpu_steps_follow_eager_ones(make_task, gpu_path, monkeypatch, kind, dtype, tolerance):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    eager = losses(make_task(kind, eager=True))
    monkeypatch.setattr(Runtime, "autocast_dtype", dtype)
    assert_follows(losses(make_task(kind)), eager, tolerance)


@pytest.mark.gpu
def test_every_replay_draws_fresh_styles_and_augmentations(make_task, gpu_path):
    task = make_task("MBDG")
    Stepper(task)  # compiles
    batch = task.fetch(0)

    def draw(images, labels):
        minibatches, _ = task.prepare(images, labels)
        styled = task.inputs.translate(task.inputs.for_evaluation(images))
        return {"augmented": minibatches[0][0], "styled": styled}

    graph = StepGraph()
    while not graph.is_warm:
        graph.warm_up(draw, batch)
    graph.capture(draw, batch)
    for name in ("augmented", "styled"):
        outputs = torch.stack([graph.replay(batch)[name].clone() for _ in range(8)])
        assert len(outputs.unique(dim=0)) == 8


@pytest.mark.gpu
def test_deterministic_replays_equal_plain_calls_so_resuming_is_exact(
    on_tree, tmp_path, monkeypatch
):
    flags = with_hparams(on_tree, backbone="wide_resnet") | {"deterministic": True, "steps": 12}
    run_train(tmp_path / "replayed", **flags)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another cache"))
    monkeypatch.setattr(StepGraph, "WARM_UP_CALLS", 100)
    run_train(tmp_path / "called", **flags)
    assert computed_records(tmp_path / "replayed") == computed_records(tmp_path / "called")
    assert_same_models(tmp_path / "replayed", tmp_path / "called")


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
def test_replays_of_a_real_graph_equal_plain_steps(make_task, kind, monkeypatch):
    expected = losses(replayed := make_task(kind, deterministic=True))
    monkeypatch.setattr(Runtime, "captures", False)
    plain = make_task(kind, deterministic=True)
    assert losses(plain) == expected
    assert_identical(replayed.algorithm.state_dict(), plain.algorithm.state_dict())


@pytest.mark.parametrize("lacking", [None, "triton", "compiler", "headers"])
def test_a_gpu_run_compiles_only_with_all_that_compiling_needs(monkeypatch, tmp_path, lacking):
    if lacking != "headers":
        (tmp_path / "Python.h").touch()
    monkeypatch.setattr("torch.utils._triton.has_triton", lambda: lacking != "triton")
    monkeypatch.setattr("shutil.which", lambda name: lacking != "compiler")
    monkeypatch.setattr("sysconfig.get_path", lambda name: tmp_path)
    assert Runtime(torch.device("cuda")).compiling_pays(1e12) == (lacking is None)


def test_a_small_gpu_without_bf16_gets_float32_and_smaller_batches(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: Mock(total_memory=8e9))
    runtime = Runtime(torch.device("cuda"))
    assert (runtime.autocast_dtype, runtime.inference_batch_size(224**2)) == (None, 32)
