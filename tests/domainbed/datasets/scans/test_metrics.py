import numpy as np
import pytest

from domainbed.evaluation.scan_metrics import score_organ, summarise


def box(start, stop, shape=(20, 20, 20)):
    mask = np.zeros(shape, bool)
    mask[..., 5:15, start:stop] = True
    return mask


def test_distances_are_in_millimetres():
    score = score_organ(box(4, 14), box(6, 16), (1, 1, 2.5), tolerance_mm=5)
    assert score == pytest.approx({"status": "found", "dice": 0.8, "hd95_mm": 5, "surface_dice": 1})
    assert score_organ(box(4, 14), box(6, 16), (1, 1, 2.5), tolerance_mm=1)["surface_dice"] < 0.7


def test_a_single_slice_is_scored_by_its_outline():
    flat = (1, 20, 20)
    score = score_organ(box(4, 14, flat), box(5, 14, flat), (9, 1, 3), tolerance_mm=0.5)
    assert score["hd95_mm"] == 3
    assert score["surface_dice"] == pytest.approx(2 * 26 / (36 + 34))


def test_missing_an_organ_never_improves_a_mean():
    nothing, diagonal = box(0, 0), 20 * 3**0.5
    pairs = [(box(4, 14), box(4, 14)), (nothing, box(4, 14)), (box(4, 14), nothing), (nothing,) * 2]
    rows = [{"organ": "a"} | score_organ(*pair, (1, 1, 1), 2) for pair in pairs]
    assert [row["status"] for row in rows] == ["found", "missed", "invented", "absent"]
    assert summarise(rows) == pytest.approx(
        {
            "dice": 1 / 3,
            "hd95_mm": 2 * diagonal / 3,
            "surface_dice": 1 / 3,
            "missed": 1,
            "invented": 1,
        }
    )
