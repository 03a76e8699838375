import json

import numpy as np
import pytest

from domainbed.evaluation.class_metrics import TITLES, WeightedScores, score_classes

NAMES = list("abcd")


def score(labels, probabilities, units=None):
    units = np.arange(len(labels)) if units is None else units
    return score_classes(
        np.array(labels), np.array(probabilities), units, NAMES[: len(probabilities[0])]
    )


def random_predictions(random, count):
    """With ties, and a class that has no images."""
    labels = random.integers(3, size=count)
    votes = random.integers(1, 4, (count, 4)) + np.eye(4)[labels]
    return labels, votes / votes.sum(1, keepdims=True)


def test_scores_worked_out_by_hand():
    entry = score([0, 0, 0, 1], [[0.9, 0.1], [0.9, 0.1], [0.25, 0.75], [0.45, 0.55]])
    expected = [3 / 4, (2 / 3 + 1) / 2, 2 / 3, (4 / 5 + 2 / 3) / 2, (0.2 + 0.75 + 0.45) / 4]
    assert [entry[key] for key in TITLES] == pytest.approx(expected)
    assert entry["recall"] == pytest.approx({"a": 2 / 3, "b": 1})


@pytest.mark.parametrize("seed", range(3))
def test_weights_give_the_scores_of_the_repeated_images(seed):
    random = np.random.default_rng(seed)
    (labels, probabilities), weights = random_predictions(random, 40), random.integers(3, size=40)
    entry = score(labels.repeat(weights), probabilities.repeat(weights, 0))
    expected = [*(entry[key] for key in TITLES), *(entry["recall"][name] for name in "abc")]
    assert WeightedScores(labels, probabilities)(weights) == pytest.approx(expected)
    assert entry["recall"]["d"] is None


def test_more_images_of_the_same_patients_do_not_narrow_an_interval():
    labels, probabilities = random_predictions(np.random.default_rng(0), 100)
    once = score(labels, probabilities)
    repeated = labels.repeat(9), probabilities.repeat(9, 0)
    assert (
        score(*repeated, np.arange(100).repeat(9))["intervals"]["acc"] == once["intervals"]["acc"]
    )
    width = 2 * 1.96 * np.sqrt(once["acc"] * (1 - once["acc"]) / 100)
    assert np.ptp(once["intervals"]["acc"]) == pytest.approx(width, rel=0.15)
    assert np.ptp(score(*repeated)["intervals"]["acc"]) == pytest.approx(width / 3, rel=0.15)


def test_a_perfect_score_on_few_images_is_not_certain():
    entry = score([0, 1] * 5, [[0.8, 0.2], [0.2, 0.8]] * 5)
    assert entry["intervals"]["acc"] == pytest.approx([10 / (10 + 1.96**2), 1], abs=1e-4)


def test_what_one_class_or_one_group_cannot_give_is_null():
    entry = score([1, 1], [[0.8, 0.2], [0.2, 0.8]], np.zeros(2))
    assert (entry["acc"], entry["auroc"], entry["intervals"]["acc"]) == (0.5, None, None)
    json.dumps(entry, allow_nan=False)
