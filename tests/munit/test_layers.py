import pytest
import torch
import torch.nn.functional as F

from munit.layers import PADDING_MODES, LayerNorm, UpsamplingBlock, instance_norm
from munit.winograd import convolve_3x3


@pytest.mark.parametrize("pad_type", PADDING_MODES)
@pytest.mark.parametrize("size", [(2, 2), (3, 7), (8, 5)])
def test_folded_upsampling_equals_the_long_way_in_values_and_gradients(pad_type, size):
    block = UpsamplingBlock(3, 2, activ="relu", pad_type=pad_type).double()
    features = torch.randn(2, 3, *size, dtype=torch.double, requires_grad=True)
    results = []
    for output in (
        block.convolve(features),
        block.conv(F.interpolate(features, scale_factor=2)),
    ):
        gradients = torch.autograd.grad(output.square().sum(), [features, *block.conv.parameters()])
        results.append((output, *gradients))
    torch.testing.assert_close(*results)


def test_layer_norm_uses_the_unbiased_deviation_with_epsilon_outside_the_root():
    norm = LayerNorm(1)
    torch.nn.init.ones_(norm.gamma)
    output = norm(torch.tensor([0, 2e-5, 4e-5]).view(1, 1, 1, 3))
    torch.testing.assert_close(output.flatten(), torch.tensor([-2 / 3, 0, 2 / 3]))


def test_instance_norm_is_accurate_on_bright_images_of_low_contrast():
    features = 2 + 0.01 * torch.randn(2, 8, 64, 64)
    normalised = instance_norm(features.contiguous(memory_format=torch.channels_last))
    expected = F.instance_norm(features.double()).float()
    torch.testing.assert_close(normalised, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("size", [(26, 26), (29, 24)])
def test_winograds_convolution_equals_the_plain_one(size):
    images, kernels, bias = (
        torch.randn(2, 128, *size),
        torch.randn(5, 128, 3, 3) / 34,
        torch.ones(5),
    )
    with torch.no_grad():
        fast, plain = convolve_3x3(images, kernels, bias), F.conv2d(images, kernels, bias)
    assert 0 < (fast - plain).abs().max() < 2e-4
    assert fast.shape == plain.shape
