import importlib.util
import sys
from functools import partial

import pytest
import torch

from domainbed.core.code_digest import code_digest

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
