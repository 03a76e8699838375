import pytest

from sweeps.errors import SweepError
from sweeps.grid import Point, read_grid


def read(tmp_path, text):
    (tmp_path / "grid.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    return read_grid(str(tmp_path / "grid.yaml"))


def test_lists_are_choices(tmp_path):
    text = "flags:\n  --test_envs: [[0, 1]]\n  seed: [1, '2']\nhparams:\n  lr: [1e-4, 1.5E3]\n"
    assert read(tmp_path, text) == [
        Point("train", {"test_envs": ["0", "1"], "seed": seed}, {"lr": lr})
        for seed in "12"
        for lr in ("1e-4", "1.5E3")
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "a grid has the keys"),
        ("flag: {seed: 1}", "a grid has the keys"),
        ("flags: [seed]", "must map names"),
        ("flags: {seed: []}", "`seed` has no value"),
        ("flags: {seed: 1, seed: 2}", "`seed` is given twice"),
        ("flags: {test_envs: 1, --test-envs: 2}", "`test-envs` is given twice"),
        ("[]", "a grid has the keys"),
        (
            "- &b {flags: {a: &n [0,1,2,3,4,5,6,7,8,9], b: *n, c: *n, d: *n, e: *n, f: *n}}\n- *b",
            "more than 1,000,000",
        ),
        ("flags: {seed: [1", "grid.yaml"),
        ("flags:\n" + "".join(f"  f{n}: [0, 1]\n" for n in range(40)), "more than 1,000,000"),
    ],
)
def test_a_bad_grid_names_the_cause(tmp_path, text, cause):
    with pytest.raises(SweepError, match=cause):
        read(tmp_path, text)
