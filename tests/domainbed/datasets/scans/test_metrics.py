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
    # Of each box's 1900 square mm, 440 at the outer end and 144 at the inner one are too far.
    strict = score_organ(box(4, 14), box(6, 16), (1, 1, 2.5), tolerance_mm=1)
    assert strict["surface_dice"] == pytest.approx(1 - 584 / 1900, abs=0.03)


def test_a_single_slice_is_scored_by_its_outline():
    flat = (1, 20, 20)
    score = score_organ(box(4, 14, flat), box(5, 14, flat), (9, 1, 3), tolerance_mm=0.5)
    assert score["hd95_mm"] == 3
    assert 0.7 < score["surface_dice"] < 0.9  # one of four sides has moved


def test_surface_dice_weighs_by_area():
    """Two tall boxes whose sides are 4 mm apart at one of four faces, on very thin voxels."""
    first, second = np.zeros((2, 40, 200, 20), bool)
    first[:, :, :16], second[:, :, :20] = True, True
    spacing = (1, 0.1, 1)  # so the boxes are 40 x 20 x 16 and 40 x 20 x 20 mm
    areas = [2 * (40 * 20 + 40 * depth + 20 * depth) for depth in (16, 20)]
    # Apart by more than 1 mm: the first's end face without its rim, and the second's last 3 mm.
    apart = 38 * 18 + 40 * 20 + 2 * (40 + 20) * 3
    score = score_organ(first, second, spacing, tolerance_mm=1)
    assert score["surface_dice"] == pytest.approx(1 - apart / sum(areas), abs=0.02)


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
