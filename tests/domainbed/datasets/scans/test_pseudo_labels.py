import numpy as np
import pytest

from domainbed.datasets.scans.patches import UNSURE
from domainbed.datasets.scans.pseudo_labels import pseudo_label


def labelled(organ, classes):
    organ = np.float16([[organ]])
    probabilities = np.stack([1 - organ, organ, 0 * organ])
    return pseudo_label(None, probabilities, np.uint8([[classes]]), threshold=0.9)


def test_doubt_at_an_organ_is_left_open_and_a_removed_island_is_background():
    case = labelled([0, 0.3, 0.7, 1, 0, 0, 0, 0.8], [0, 0, 1, 1, 0, 0, 0, 0])
    assert case.array("classes").ravel().tolist() == [0, UNSURE, UNSURE, 1, 0, 0, 0, 0]
    assert set(case.array("landmarks")[:, 2]) == {2, 3}


def test_doubt_islands_and_missed_organs_lower_the_confidence():
    classes = [0, 1, 1, 0]
    sure, hazy, with_island = (
        labelled(organ, classes) for organ in ([0, 1, 1, 0], [0.2, 0.8, 1, 0], [0, 1, 1, 1])
    )
    assert sure.confidence == pytest.approx(1 / 2)
    assert sure.confidence > hazy.confidence > with_island.confidence
    assert sure.known.tolist() == [True, False]
