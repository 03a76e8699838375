import importlib.util
import logging
import subprocess
import sys
from functools import partial
from types import ModuleType

import pytest
import torch

from domainbed.algorithms import IRM
from domainbed.core.code_digest import code_digest, steady_digests
from domainbed.hyperparameters import Hparam

SOURCE = """
from domainbed.algorithms import ERM

WEIGHT = 1

def penalty(x):
    return WEIGHT * x

class Base(ERM):
    STEPS = 2

class Mine(Base):
    def objective(self, minibatches):
        return penalty(super().objective(minibatches))
"""


@pytest.fixture
def digest_of(tmp_path, monkeypatch):
    def digest(source):
        path = tmp_path / f"{len(list(tmp_path.glob('*.py')))}.py"
        path.write_text(source)
        spec = importlib.util.spec_from_file_location("mine", path)
        monkeypatch.setitem(sys.modules, "mine", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return code_digest(module.Mine)

    return digest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= 1", "= 2"),
        ("* x", "+ x"),
        ("STEPS = 2", "STEPS = 3"),
        ("ERM", "IRM"),
        ("n pen", "n -pen"),
    ],
)
def test_an_edit_to_anything_that_the_class_uses_counts(digest_of, old, new):
    assert digest_of(SOURCE.replace(old, new)) != digest_of(SOURCE)


def test_comments_and_other_definitions_do_not_count(digest_of):
    edited = "\n\ndef other():\n    pass\n" + SOURCE.replace("* x", "*   x  # why")
    assert digest_of(edited) == digest_of(SOURCE)


def test_what_a_function_or_module_holds_counts():
    def scaling(factor):
        return lambda x: factor * x

    functions = [scaling(1), scaling(2), partial(torch.mul, 1), partial(torch.mul, 2)]
    functions += [torch.nn.Linear(1, 1), torch.nn.Linear(1, 1), torch.sin, torch.cos]
    assert len(set(map(code_digest, functions))) == len(functions)
    assert code_digest(scaling(1)) == code_digest(functions[0])


IMPORTS = """
import argparse, dataclasses, functools, pathlib, types
import torch
from torchvision import transforms
from domainbed.hyperparameters import Hparam, uniform
"""


def typed(cell, **names):
    """`g`, as a notebook's cell leaves it."""
    names["__name__"] = "__main__"
    exec(IMPORTS + cell, names)
    return names["g"]


@pytest.mark.parametrize(
    ("cell", "old", "new"),
    [
        ("v = types.SimpleNamespace(a=%s)\ng = lambda x: x * v.a", 1, 2),
        ("v = argparse.Namespace(a=%s)\ng = lambda x: print(v)", 1, 2),
        ("v = dataclasses.make_dataclass('V', 'a', slots=True)(%s)\ng = lambda x: v.a", 1, 2),
        ("class V:\n  def __init__(s, a): s.a = a\nv = V(%s)\ng = lambda x: print(v)", 1, 2),
        ("v = {%s}\ng = lambda x: x in v", 1, 2),
        ("v = [%s]\ng = lambda x: v", "1, 23", "12, 3"),
        ("a, b = [1], [2]\nv = [a, b, %s]\ng = lambda x: v", "a", "b"),
        ("v = pathlib.Path('%s')\ng = lambda x: v", "a", "b"),
        ("v = slice(%s)\ng = lambda x: x[v]", 1, 2),
        ("v = torch.ones(%s)\ng = lambda x: x @ v", "2, 3", "3, 2"),
        ("v = torch.tensor([%sj])\ng = lambda x: x * v", 1, 2),
        ("v = torch.distributions.Uniform(0, %s)\ng = lambda x: v.sample()", 1, 2),
        ("g = transforms.RandomRotation(9, transforms.InterpolationMode.%s)", "NEAREST", "BOX"),
        ("g = lambda x: [own * %s for own in x]", 1, 2),
        ("g = lambda x: x.roll(1, %s=1)", "dims", "shifts"),
        ("class g:\n  HPARAMS = {'a': Hparam(%s)}", 1, 2),
        ("class g:\n  HPARAMS = {'a': Hparam(1, uniform(0, %s))}", 1, 2),
        ("class g:\n  @functools.cached_property\n  def a(self): return %s", 1, 2),
        ("@torch.no_grad()\ndef g(x): return x * %s", 1, 2),
        ("def by(k, f): return functools.wraps(f)(lambda x: k * f(x))\ng = by(%s, abs)", 1, 2),
    ],
)
def test_a_setting_counts_wherever_it_is_kept(cell, old, new):
    first, again, edited = (code_digest(typed(cell % value)) for value in (old, old, new))
    assert first == again != edited


def test_an_algorithms_own_defaults_count_and_ours_do_not(monkeypatch):
    def digest(default):
        cell = f"class g(IRM):\n  HPARAMS = dict(weight=Hparam({default}))"
        return code_digest(typed(cell, IRM=IRM))

    first = digest(1)
    monkeypatch.setitem(IRM._own_hparams, "irm_lambda", Hparam(7.0))
    assert digest(1) == first != digest(2)


def test_a_value_in_a_submodule_counts():
    digests, package = set(), ModuleType("mine")
    package.part = ModuleType("mine.part")
    for package.part.strength in (1, 2):
        digests.add(code_digest(typed("g = lambda x: x * mine.part.strength", mine=package)))
    assert len(digests) == 2


@pytest.mark.parametrize(
    "cell",
    [
        "mean = %s\ng = lambda x: x.mean()",
        "args = argparse.Namespace(a=1, seed=%s)\ng = lambda x: x * args.a",
        "log.lines = %s\ng = lambda x: log.info(x)",
    ],
)
def test_a_value_that_the_code_does_not_read_does_not_count(cell):
    digests = {code_digest(typed(cell % value, log=logging.Logger("own"))) for value in (1, 2)}
    assert len(digests) == 1


def test_the_code_that_was_imported_counts_and_not_its_file(digest_of, tmp_path):
    digest = digest_of(SOURCE)
    (tmp_path / "0.py").write_text(SOURCE.replace("* x", "+ 2 + x"))
    assert code_digest(sys.modules["mine"].Mine) == digest


def test_an_enclosed_name_may_be_unassigned_and_a_module_lazy():
    def early(x):
        return later(x)

    unassigned = code_digest(early)
    later = torch.nn.LazyLinear(1)
    assert code_digest(early) != unassigned


def test_what_a_run_itself_changes_is_no_edit():
    g = typed("state = {'calls': 0, 'a': 1}\ndef g(x): state['calls'] += 1")
    first = code_digest(g)
    for _ in range(2):
        with steady_digests():
            assert code_digest(g) == first
            g(0)
            assert code_digest(g) == first
    g.__globals__["state"]["a"] = 2
    assert code_digest(g) != first


def test_another_process_gets_the_same_digest():
    cell = "v = set('abcdefg')\ndef g(x): return x in v or x in {'h', 'i', 'j', 'k'}\n"
    script = f"{cell}from domainbed.core.code_digest import code_digest\nprint(code_digest(g))"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == code_digest(typed(cell))
