import numpy as np

from domainbed.datasets.scans.islands import remove_islands


def test_only_the_named_organs_lose_their_smaller_pieces():
    classes = np.uint8([[[1, 0, 1, 1, 0, 2, 0, 2, 2], [0, 0, 0, 0, 1, 0, 0, 0, 0]]])
    assert remove_islands(classes, [1, 3]).tolist() == [
        [[0, 0, 1, 1, 0, 2, 0, 2, 2], [0, 0, 0, 0, 1, 0, 0, 0, 0]]
    ]
    assert classes[0, 0, 0] == 1
