import numpy as np
import pytest
import torch
import torchvision

from domainbed.core.errors import UserError
from domainbed.datasets import ColoredDigits, ColoredMNIST, RotatedMNIST
from domainbed.datasets.mnist import read_mnist
from domainbed.datasets.splits import SplitDataset
from tests.helpers import prepare_run


def colour_agreement(dataset):
    return [(d.images[..., 1].any((1, 2)) == d.labels).mean() for d in dataset.datasets]


def test_embedded_digits_never_share_a_source_image_between_splits():
    data = SplitDataset(ColoredDigits("", [2], {}), [2])
    assert colour_agreement(data.dataset) == pytest.approx([0.9, 0.8, 0.1], abs=0.015)
    shapes = [
        {image.sum(2).tobytes() for image in data.dataset[split.env].images[split.items]}
        for split in data.in_splits + data.out_splits
    ]
    assert sum(map(len, shapes)) == len(set().union(*shapes)) == 5000


def test_digit_domains_come_from_the_trial_seed_alone(tmp_path):
    base, other_seed, other_trial = (
        prepare_run(tmp_path, **flags).data.dataset.fingerprint()
        for flags in ({}, {"seed": 1, "hparams_seed": 1}, {"trial_seed": 1})
    )
    assert base == other_seed != other_trial


def test_colored_mnist(reference):
    dataset = ColoredMNIST(reference / "data", [2], {})
    assert [len(domain) for domain in dataset] == [23334, 23333, 23333]
    assert dataset.input_shape == (2, 28, 28)
    assert colour_agreement(dataset) == pytest.approx([0.9, 0.8, 0.1], abs=0.01)
    torch.manual_seed(0)
    digits = read_mnist(reference / "data")[1][torch.randperm(70000)][::3].numpy()
    assert (dataset[0].labels == (digits < 5)).mean() == pytest.approx(0.75, abs=0.01)


def test_rotated_mnist_turns_as_torchvision_does(reference):
    dataset = RotatedMNIST(reference / "data" / "MNIST", [0], {})
    torch.manual_seed(0)
    images, digits = read_mnist(reference / "data")
    source = torch.randperm(70000)[2]
    transforms = torchvision.transforms.functional
    bilinear = transforms.InterpolationMode.BILINEAR
    expected = transforms.rotate(transforms.to_pil_image(images[source]), 30, bilinear)
    assert np.array_equal(dataset[2].images[0, ..., 0], expected)
    assert dataset[2][0][1] == digits[source]


def test_mnist_that_is_cut_short_is_named(tmp_path):
    (tmp_path / "t10k-labels-idx1-ubyte").touch()
    (tmp_path / "train-images-idx3-ubyte").write_bytes(bytes([0, 0, 8, 1, 0, 0, 0, 9]))
    with pytest.raises(UserError, match=r"cannot read the MNIST file .*train-images"):
        read_mnist(tmp_path)
