import pytest

from sweeps.errors import SweepError
from sweeps.yaml_files import as_values, read_yaml


def read(tmp_path, text):
    (tmp_path / "file.yaml").write_text(text)
    return read_yaml(tmp_path / "file.yaml")


def test_scalars_stay_as_typed(tmp_path):
    typed = ["001", "010", "2020_01", "no", "1e3", "1.50", "2020-01-02", "1:30", "null"]
    assert read(tmp_path, f"names: [{', '.join(typed)}]") == {"names": typed}


def test_values_are_what_a_reader_would_expect(tmp_path):
    content = read(tmp_path, "a: [1e-4, 10_000, -3, .5, no, True, ~, '7', 'no', 010, 1:30]\nb:")
    assert as_values(content) == {
        "a": [1e-4, 10000, -3, 0.5, False, True, None, "7", "no", "010", "1:30"],
        "b": None,
    }


def test_own_keys_come_before_merged_ones_and_earlier_merges_before_later(tmp_path):
    content = read(tmp_path, "- &a {x: 1, y: 1}\n- &b {y: 2, z: 2}\n- {x: 3, <<: [*a, *b]}")
    assert as_values(content[2]) == {"x": 3, "y": 1, "z": 2}


def doubling(template):
    return "\n".join(["- &n0 {x: 1}", *(template.format(n + 1, n) for n in range(25))])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: `a` is given twice"),
        ("a: &loop [*loop]", "an alias holds itself"),
        (doubling("- &n{0} [*n{1}, *n{1}]"), "over 500,000 values"),
        (doubling("- &n{0} {{<<: [*n{1}, *n{1}]}}"), "over 500,000 values|nested more"),
        ("- " * 2000, "nested more than 32 deep"),
        ("[a]: 1", "a key must be a name"),
        ("<<: 1", "takes a mapping"),
        ("a: [1", "file.yaml"),
        ("#" * 4_000_001, "larger than 4 MB"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(tmp_path, text, cause):
    with pytest.raises(SweepError, match=cause):
        read(tmp_path, text)
