import numpy as np
import pytest
import SimpleITK as sitk

from domainbed.datasets.scans.intensities import is_calibrated_ct, normalise, preprocess

_, Y, X = np.mgrid[:6, -32:32, -32:32]
METHODS = ["local_rank", "rank", "ct", "zscore"]
RADIUS = np.hypot(X, Y)


def synthetic_ct(organ=60, body_radius=20, padding=-1000):
    """An organ in muscle in fat in air, in a round field of view."""
    rings = [RADIUS < 6, body_radius - 4 > RADIUS, body_radius > RADIUS]
    voxels = np.select(rings, [organ, 30, -100], -990)
    voxels = voxels + np.random.default_rng(0).normal(0, 3, voxels.shape)
    return np.where(RADIUS < 31, voxels, padding).astype(np.float32)


def prepared(voxels, method, spacing=2.0):
    hparams = {"normalisation": method, "intensity_window": None, "spacing": [spacing] * 2 + [1]}
    return preprocess(sitk.GetImageFromArray(voxels), hparams)[0].astype(np.float32)


def test_ranks_survive_any_rising_curve():
    voxels = np.random.default_rng(0).uniform(1, 2, (8, 20, 20)).astype(np.float32)
    ranks = normalise(voxels, "rank").astype(float)
    assert normalise(300 * voxels**6, "rank") == pytest.approx(ranks, abs=0.01)
    assert (ranks.mean(), ranks.std()) == pytest.approx((0, 1), abs=0.01)


def test_ties_share_their_mean_rank():
    voxels = np.float32([[[2, 1, 2, 3]]])
    assert normalise(voxels, "rank")[0, 0] / 12**0.5 == pytest.approx([0, -3 / 8, 0, 3 / 8], 1e-3)


def test_local_ranks_keep_the_contrast_next_to_a_coil():
    _, y, x = np.mgrid[:2, :120, :120]
    is_bright = (x // 4 + y // 4) % 2 == 1
    noise = np.random.default_rng(0).uniform(0, 1, x.shape)
    voxels = (100 + 50 * is_bright) * np.exp(3 - np.hypot(x - 60, y - 60) / 25) + noise
    voxels[0, 0, 0], near = 0, np.hypot(x - 60, y - 60) < 20

    def contrast(method):
        ranks = prepared(voxels, method, 1)[0]
        return ranks[near & is_bright].mean() - ranks[near & ~is_bright].mean()

    assert contrast("local_rank") > 1.25 * contrast("rank")
    rescaled = prepared(7 * voxels + 300, "local_rank")
    assert rescaled == pytest.approx(prepared(voxels, "local_rank"), abs=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_a_blank_scan_is_zero(method):
    assert not prepared(np.full((2, 4, 4), 700, np.float32), method).any()


@pytest.mark.parametrize("method", METHODS)
def test_the_value_of_the_padding_changes_nothing(method):
    one, other = (prepared(synthetic_ct(padding=value), method) for value in (-2000, -3024))
    assert np.array_equal(one, other)


@pytest.mark.parametrize("method", ["local_rank", "rank", "zscore"])
def test_the_amount_of_padding_changes_nothing(method):
    voxels = np.random.default_rng(0).uniform(10, 500, (6, 16, 16)).astype(np.float32)
    voxels[3, 8, 8] = 0
    padded = np.pad(voxels, [(0, 3), (9, 0), (20, 20)])
    inside = prepared(padded, method, 1)[0, :6, 9:, 20:-20]
    assert inside == pytest.approx(prepared(voxels, method, 1)[0], abs=0.01)


def test_calibrated_ct_keeps_its_units_whatever_else_is_in_the_scan():
    slim, large = (prepared(synthetic_ct(body_radius=r), "ct", 1)[0] for r in (12, 28))
    assert np.array_equal(slim[RADIUS < 6], large[RADIUS < 6])
    denser = prepared(synthetic_ct(organ=90), "ct", 1)[0]
    assert (denser - slim)[RADIUS < 6].min() > 0.2


@pytest.mark.parametrize(("gain", "offset"), [(0.67, -330), (1, 400), (1, 1000), (8, 8000)])
def test_a_scan_that_is_not_calibrated_is_brought_near_to_ct(gain, offset):
    ct = synthetic_ct()
    assert is_calibrated_ct(ct)
    assert not is_calibrated_ct(gain * ct + offset)
    difference = prepared(gain * ct + offset, "ct", 1) - prepared(ct, "ct", 1)
    assert np.abs(difference).max() < 0.4


def test_so_is_one_that_holds_no_air():
    ct = synthetic_ct(body_radius=20)[:, 19:45, 19:45]
    assert ct.min() > -200
    difference = prepared(3 * ct + 700, "ct", 1) - prepared(ct, "ct", 1)
    assert np.abs(difference).max() < 0.4


def test_magnitude_images_and_standardised_ones_are_not_ct():
    voxels = np.random.default_rng(0).normal(0, 1, (4, 16, 16))
    assert not is_calibrated_ct(voxels)
    assert not is_calibrated_ct(100 * np.abs(voxels))


def test_each_channel_has_its_own_method():
    ct, other = synthetic_ct(), np.random.default_rng(0).random(RADIUS.shape, np.float32)
    both = prepared(np.stack([ct, other], axis=-1), ["ct", "rank"])
    assert np.array_equal(both, np.concatenate([prepared(ct, "ct"), prepared(other, "rank")]))


def test_a_window_maps_to_minus_one_and_one():
    voxels = np.float32([-1000, 0, 100, 900])
    assert normalise(voxels, "auto", [-100, 300]).tolist() == [-1, -0.5, 0, 1]
