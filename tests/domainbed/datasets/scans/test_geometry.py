import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from domainbed.datasets.scans.geometry import likeliest_class, on_same_grid, to_model_grid


def ball_in_random_geometry(random):
    """Any axis order, flips, tilt and spacing. The ball is off-centre, so that a flip shows."""
    spacing = random.uniform(0.7, 3, 3)
    size = (random.uniform(60, 80, 3) / spacing).astype(int)
    mm = (np.indices(size[::-1]).T * spacing[::-1]).T
    ball = np.linalg.norm(mm.T - [20, 25, 35], axis=-1).T < 15
    image = sitk.GetImageFromArray(ball.astype(np.uint8))
    tilt = Rotation.from_rotvec(random.uniform(-0.3, 0.3, 3)).as_matrix()
    image.SetDirection(
        (tilt @ np.eye(3)[random.permutation(3)] * random.choice([-1, 1], 3)).ravel()
    )
    image.SetSpacing(spacing)
    image.SetOrigin(random.uniform(-300, 300, 3))
    return image, ball


def centre_mm(image):
    weights = sitk.GetArrayFromImage(image).astype(float)
    index = [np.average(axis, weights=weights) for axis in np.indices(weights.shape)[::-1]]
    return image.TransformContinuousIndexToPhysicalPoint(index)


@pytest.mark.parametrize("seed", range(12))
def test_the_round_trip_keeps_an_object_in_place(seed):
    random = np.random.default_rng(seed)
    image, ball = ball_in_random_geometry(random)
    grid = to_model_grid(image, random.uniform(1, 3, 3))
    assert np.diag(np.reshape(grid.GetDirection(), (3, 3))).min() > 0.8
    assert centre_mm(grid) == pytest.approx(centre_mm(image), abs=0.2)
    inside = sitk.GetArrayFromImage(grid)
    back = likeliest_class([1 - inside, inside], grid, image)
    assert 2 * (back & ball).sum() / (back.sum() + ball.sum()) > 0.96


def test_a_mask_may_have_another_axis_order_or_rounded_geometry_but_not_another_place():
    image, ball = ball_in_random_geometry(np.random.default_rng(0))
    mask = sitk.DICOMOrient(image, "SAR")
    mask.SetOrigin(np.add(mask.GetOrigin(), 1e-4))
    assert np.array_equal(sitk.GetArrayFromImage(on_same_grid(mask, image)), ball)
    mask.SetOrigin(np.add(mask.GetOrigin(), (0, 0.5, 0)))
    with pytest.raises(ValueError, match=r"0\.50 mm off"):
        on_same_grid(mask, image)
