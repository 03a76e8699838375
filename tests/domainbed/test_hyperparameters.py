import pytest

from domainbed.core.errors import UserError
from domainbed.hyperparameters import Hparam, list_of, parse_hparams


@pytest.mark.parametrize(
    ("hparam", "value", "need"),
    [
        (Hparam(32, minimum=1), 1e30, "at most 65536, not 1e"),
        (Hparam(32, minimum=1), 10**400, "at most 65536"),
        (Hparam(500), 1e30, "at most 1000000000000"),
        (Hparam(0.1), 10**400, "finite"),
        (Hparam(0.1), float("nan"), "finite"),
        (Hparam(None, form=list_of(int)), [10**9, 8], "up to 65536"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_absurd_numbers_are_refused(hparam, value, need):
    with pytest.raises(UserError, match=need):
        hparam.checked("name", value)


def test_the_limits_are_generous():
    assert Hparam(500).checked("anneal_iters", 1e9) == 10**9
    assert Hparam(32, minimum=1).checked("batch_size", 8192) == 8192
    assert Hparam(100_000, minimum=1).checked("queue_length", 10**6) == 10**6


@pytest.mark.parametrize("depth", [40, 2000])
def test_deep_json_is_refused(depth):
    with pytest.raises(UserError, match="nested more than 32 deep"):
        parse_hparams('{"a": ' + "[" * depth + "]" * depth + "}")
