"""Whatever goes wrong with compiling or with graphs, the steps are those of the plain path."""

import gc
import os
import sys
import weakref
from functools import partialmethod
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch._dynamo.backends.common import aot_autograd

from domainbed.algorithms import ERM, SagNet
from domainbed.algorithms.registry import capturable
from domainbed.core.errors import UserError
from domainbed.engine import steps
from domainbed.engine.runtime import Runtime
from domainbed.engine.steps import Stepper
from tests import emulated_graphs
from tests.emulated_graphs import emulate_graphs, fail_to_capture
from tests.helpers import assert_identical
from tests.toy_task import ToyTask, take_steps


@pytest.fixture
def assert_falls_back(capsys):
    def check(inject, reason, *task):
        plain = ToyTask(*task)
        expected = take_steps(Stepper(plain))
        inject()
        stepper = Stepper(troubled := ToyTask(*task))
        assert take_steps(stepper) == expected
        assert_identical(troubled.algorithm.state_dict(), plain.algorithm.state_dict())
        (line,), path = capsys.readouterr().out.splitlines(), stepper.path()
        assert reason in line
        assert (path["compiled"], path["graphs"], len(path["fallbacks"])) == (False, False, 1)

    return check


def compile_with(monkeypatch, backend):
    monkeypatch.setattr(Runtime, "compiling_pays", lambda *_: True)
    compile_ = partialmethod(torch.nn.Module.compile, backend=backend)
    monkeypatch.setattr(torch.nn.Module, "compile", compile_)


def unchanged(graph, inputs):
    return graph.forward


def broken(graph, inputs):
    raise RuntimeError("injected")


def wrong_at_run_time(graph, inputs):
    return Mock(side_effect=AssertionError("injected, like a failed check of strides"), spec=[])


@pytest.mark.filterwarnings("ignore:Your compiler for AOTAutograd")
@pytest.mark.parametrize(
    ("name", "forward", "backward"),
    [
        ("MBDG", broken, unchanged),
        ("MBDG", unchanged, broken),
        ("ERM", unchanged, wrong_at_run_time),
    ],
)
def test_a_failed_compilation(assert_falls_back, monkeypatch, name, forward, backward):
    backend = aot_autograd(fw_compiler=forward, bw_compiler=backward)
    assert_falls_back(lambda: compile_with(monkeypatch, backend), "injected", name)


def test_a_failure_after_an_optimizer_has_stepped_is_undone(assert_falls_back, monkeypatch):
    def fails_at_its_second_call(graph, inputs):
        calls = iter([graph.forward, broken])
        return lambda *arguments: next(calls)(*arguments)

    inject = lambda: compile_with(monkeypatch, fails_at_its_second_call)  # noqa: E731
    assert_falls_back(inject, "compiling", SagNet.__name__)


@pytest.mark.parametrize("name", ["MBDG", "DANN", "IRM"])
def test_a_failed_capture(assert_falls_back, monkeypatch, name):
    assert_falls_back(lambda: fail_to_capture(monkeypatch), "a capture failed: injected", name)


def test_a_replay_with_wrong_weights_but_the_right_loss(assert_falls_back, monkeypatch):
    replay = emulated_graphs.Graph.replay

    def without_the_optimizer(graph):
        graph.calls = [call for call in graph.calls if "adam" not in str(call[0])]
        replay(graph)

    monkeypatch.setattr(emulated_graphs.Graph, "replay", without_the_optimizer)
    assert_falls_back(lambda: emulate_graphs(monkeypatch), "differed from the plain one", "ERM")


@pytest.mark.parametrize(
    ("weight", "reason"),
    [(lambda loss: np.random.rand(), "differed"), (lambda loss: loss.item(), "waits for the")],
)
def test_an_algorithm_that_breaks_its_promise(assert_falls_back, monkeypatch, weight, reason):
    @capturable
    class Careless(ERM):
        def objective(self, minibatches):
            loss = super().objective(minibatches)["loss"]
            return {"loss": weight(loss) * loss}

    assert_falls_back(lambda: emulate_graphs(monkeypatch), reason, "ERM", Careless)


@pytest.mark.parametrize(
    ("argv", "way_out"),
    [
        (["python", "-m", "domainbed.scripts.train", "--seed", "1"], "execv"),
        (["python", "-u", "-m", "mbdg_wilds"], "execv"),
        (["python", "-m", "sweeps.worker"], "_exit"),
        (["python", "-m", "ipykernel_launcher"], None),
        (["python", "mine.py"], None),
    ],
)
def test_only_our_own_commands_go_on_in_a_new_process(monkeypatch, argv, way_out):
    fail_to_capture(monkeypatch)
    monkeypatch.setattr(sys, "orig_argv", argv)
    events = Mock()
    for name in ("execv", "_exit"):
        monkeypatch.setattr(os, name, getattr(events, name))
    take_steps(Stepper(ToyTask("ERM"), on_failed_capture=events.note), range(4))
    assert [call[0] for call in events.mock_calls] == list(filter(None, ["note", way_out]))
    if way_out == "execv":
        events.execv.assert_called_with(sys.executable, [sys.executable, *argv[1:]])


def test_a_process_that_a_capture_has_spoilt_says_how_to_go_on(monkeypatch):
    fail_to_capture(monkeypatch)
    monkeypatch.setattr(steps, "recover_from_failed_capture", Mock(side_effect=RuntimeError))
    with pytest.raises(UserError, match="in a new process, the same call resumes"):
        take_steps(Stepper(ToyTask("ERM")))


def test_nothing_is_collected_during_a_capture(monkeypatch):
    emulate_graphs(monkeypatch)
    task, collecting = ToyTask("ERM"), []
    task.algorithm.network.register_forward_hook(lambda *_: collecting.append(gc.isenabled()))
    take_steps(Stepper(task))
    assert collecting == [True] * 4 + [False]
    assert gc.isenabled()


def test_a_batch_of_another_shape_gets_a_graph_of_its_own(monkeypatch):
    def growing():
        task = ToyTask("ERM")
        task.fetch = lambda step: [part[: 4 if step < 6 else 8] for part in ToyTask.fetch(task, 0)]
        return take_steps(Stepper(task))

    expected, graphs = growing(), emulate_graphs(monkeypatch)
    assert growing() == expected
    assert len(graphs) == 2


def test_a_stepper_lets_go_of_its_graph_without_the_collector(monkeypatch):
    graphs, stepper = emulate_graphs(monkeypatch), Stepper(ToyTask())
    take_steps(stepper, range(5))
    assert stepper.path()["graphs"]
    graph = weakref.ref(graphs.pop())
    del stepper
    assert graph() is None


@pytest.mark.parametrize("name", ["MBDG_DA", "DANN", "ERMPlusPlus"])
def test_nothing_compiles_after_the_first_step_of_a_phase(monkeypatch, name):
    expected = take_steps(Stepper(ToyTask(name)))
    compile_with(monkeypatch, unchanged)
    monkeypatch.setattr(Stepper, "STANCE_AFTER_REHEARSAL", "fail_on_recompile")
    assert take_steps(stepper := Stepper(ToyTask(name))) == expected
    assert stepper.path()["compiled"]


@pytest.mark.skipif(not os.environ.get("DOMAINBED_TEST_INDUCTOR"), reason="compiles C++ for long")
def test_the_real_compiler_follows_plain_steps(monkeypatch):
    expected = take_steps(Stepper(ToyTask()), range(3))
    compile_with(monkeypatch, "inductor")
    stepper = Stepper(ToyTask())
    for ours, plain in zip(take_steps(stepper, range(3)), expected, strict=True):
        assert ours == pytest.approx(plain, abs=1e-3)
    assert stepper.path() == {"compiled": True, "graphs": False, "fallbacks": []}
