import numpy as np
import pytest
import SimpleITK as sitk

from domainbed.datasets.scans.geometry import to_model_grid
from domainbed.datasets.scans.islands import classes_on_own_grid, remove_islands


def test_only_the_named_organs_lose_their_smaller_pieces():
    classes = np.uint8([[[1, 0, 1, 1, 0, 2, 0, 2, 2], [0, 0, 0, 0, 1, 0, 0, 0, 0]]])
    assert remove_islands(classes, [1, 3]).tolist() == [
        [[0, 0, 1, 1, 0, 2, 0, 2, 2], [0, 0, 0, 0, 1, 0, 0, 0, 0]]
    ]
    assert classes[0, 0, 0] == 1


@pytest.mark.parametrize("size", [(16, 2), (16, 2, 1)])
def test_a_small_sure_organ_outweighs_a_large_doubtful_patch(size):
    organ = np.float16([[[0.7, 0.7, 0.7, 0.7, 0, 0, 0.99, 0.99]]])
    image = sitk.Image(size, sitk.sitkInt16)
    grid = to_model_grid(image, [2, 2, 1])
    classes = classes_on_own_grid(np.stack([1 - organ, organ]), [1], grid, image)
    assert classes.shape == size[::-1]
    assert classes.reshape(2, 16).tolist() == [[0] * 12 + [1] * 4] * 2


def test_a_thin_bridge_that_resampling_breaks_loses_neither_half():
    organ = np.zeros((1, 4, 4), np.float16)
    organ[0, :2, :2], organ[0, 2:, 2:] = 0.6, 0.7  # they meet at a corner
    image = sitk.Image((16, 16, 1), sitk.sitkInt16)
    grid = to_model_grid(image, [4, 4, 1])
    classes = classes_on_own_grid(np.stack([1 - organ, organ]), [1], grid, image)
    assert classes[0].diagonal()[[0, 7, 8, 15]].tolist() == [1, 0, 0, 1]
