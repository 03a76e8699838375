import numpy as np
import pytest

from domainbed.core.errors import UserError
from domainbed.core.seeds import seed_hash
from domainbed.datasets.groups import Members, cut, groups_from_pattern
from domainbed.datasets.leaks import separate, split_rows


def members(domain, groups, contents=None):
    paths = [f"{domain}/{index}.png" for index in range(len(groups))]
    return Members(domain, paths, list(groups), list(contents or paths))


def everything(domains):
    return {env: np.arange(len(domain.paths)) for env, domain in enumerate(domains)}


@pytest.mark.parametrize("count", [0, 1, 4, 5, 37, 100])
@pytest.mark.parametrize("fraction", [0, 0.2, 0.29, 0.9])
def test_without_groups_a_cut_is_domainbeds(count, fraction):
    domains = [members(name, [""] * count) for name in "ab"]
    taken, rest = cut(domains, everything(domains), fraction, trial_seed=3)
    for env in range(2):
        keys = list(range(count))
        np.random.RandomState(seed_hash(3, env)).shuffle(keys)
        assert taken[env].tolist() == keys[: int(count * fraction)]
        assert rest[env].tolist() == keys[int(count * fraction) :]


@pytest.mark.parametrize("seed", range(40))
def test_no_group_or_copy_is_on_both_sides_in_any_domain(seed):
    random = np.random.default_rng(seed)
    domains = []
    for name in "abc":
        count = random.integers(1, 60)
        groups = [f"p{k}" if k < 70 else "" for k in random.integers(100, size=count)]
        domains.append(members(name, groups, random.integers(600, size=count).tolist()))
    sides = cut(domains, everything(domains), random.uniform(0.1, 0.6), seed)

    for key in ("groups", "contents"):
        taken, rest = (
            {getattr(domains[env], key)[item] for env in side for item in side[env]}
            for side in sides
        )
        assert taken & rest <= {""}
    for env, items in everything(domains).items():
        assert sorted([*sides.taken[env], *sides.rest[env]]) == items.tolist()


def test_two_large_groups_give_one_to_each_side():
    domains = [members("a", "x" * 30 + "y" * 10)]
    taken, rest = cut(domains, everything(domains), 0.2, 0)
    assert (len(taken[0]), len(rest[0])) == (10, 30)


def test_a_pattern_gives_its_parentheses_or_its_whole_match():
    paths = ["a/P01_left.png", "b/p01_right.png"]
    assert groups_from_pattern(paths, r"[Pp]\d+") == ["P01", "p01"]
    assert groups_from_pattern(paths, r"^(\w+)/.(\d+)") == ["a/01", "b/01"]
    assert groups_from_pattern(paths, "none") == groups_from_pattern(paths, None) == ["", ""]
    with pytest.raises(UserError, match="no group in the path b/p01_right"):
        groups_from_pattern(paths, "left")
    with pytest.raises(UserError, match="not a regular expression"):
        groups_from_pattern(paths, "(")


def test_a_held_out_group_in_training_is_refused_unless_paired():
    domains = [members("ct", "xy"), members("cbct", "Yz")]
    with pytest.raises(UserError, match=r"Y \(ct and cbct\).*--paired"):
        separate(domains, [1], paired=False, copies="refuse")
    assert separate(domains, [1], paired=True, copies="refuse").notes()[0].startswith("Paired: 1")


def test_a_copy_of_a_held_out_file_is_refused_dropped_or_counted():
    domains = [members("a", ["", ""], [1, 2]), members("b", ["", ""], [2, 3])]
    with pytest.raises(UserError, match=r"b/0.png = a/1.png.*--copies drop"):
        separate(domains, [1], paired=True, copies="refuse")
    assert separate(domains, [1], False, "keep").shared_copies == 1
    dropped = separate(domains, [1], False, "drop")
    assert dropped.shared_copies == 0
    rows = split_rows(domains, {"used": dropped.usable, "left_out": dropped.left_out})
    assert [row["split"] for row in rows] == ["used", "left_out", "used", "used"]
