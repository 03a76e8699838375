"""Where CUDA's kernels differ from the CPU's. The meta device, or a stand-in, plays CUDA."""

import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from domainbed import networks
from domainbed.algorithms.descent import scale_learning_rates
from domainbed.translators.munit_paths import config_path
from munit import load_config
from munit.layers import instance_norm
from munit.networks import Discriminator


class PaddedPools(TorchDispatchMode):
    """Notes, for each, whether its input is channels-first."""

    def __init__(self):
        super().__init__()
        self.are_safe = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation is torch.ops.aten.avg_pool2d.default and len(args) > 3 and any(args[3]):
            self.are_safe.append(args[0].is_contiguous())
        return operation(*args, **(kwargs or {}))


def assert_pools_channels_first(network):
    images = torch.empty(2, 3, 160, 160, device="meta", memory_format=torch.channels_last)
    with PaddedPools() as pools:
        network.to("meta", memory_format=torch.channels_last)(images)
    assert pools.are_safe
    assert all(pools.are_safe)


def test_munits_discriminator_pools_channels_first():
    config = load_config(config_path("224px")).dis
    with torch.device("meta"):
        assert_pools_channels_first(Discriminator(3, config))


class ChannelsLastPools(networks.FeatureNetwork):
    """Pools as timm's inception_v3 and resnest14d do: by the function, and by a module."""

    def features(self, x):
        return torch.nn.AvgPool2d(3, 2, 1)(x).sum() + F.avg_pool2d(x, 3, stride=1, padding=1)


def test_on_older_torch_a_backbone_pools_channels_first(monkeypatch):
    monkeypatch.setattr(networks.base, "_POOLS_WRONGLY", True)
    assert_pools_channels_first(network := ChannelsLastPools())
    network.compile(backend="eager", fullgraph=True)
    assert network(torch.empty(2, 3, 8, 8, device="meta")).shape == (2, 3, 8, 8)


def test_group_norm_keeps_the_layout_and_precision(monkeypatch):
    monkeypatch.setattr(F, "group_norm", lambda x, *_, **__: x.float().contiguous())
    images = torch.rand(2, 3, 8, 8).to(torch.bfloat16, memory_format=torch.channels_last)
    network, seen = networks.MNIST_CNN((3, 8, 8), 8).bfloat16(), [instance_norm(images)]
    network.conv2.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    network(images)
    assert [features.dtype for features in seen] == [torch.bfloat16] * 2
    assert all(features.is_contiguous(memory_format=torch.channels_last) for features in seen)


class OnGpu(torch.Tensor):
    is_cpu = False


@pytest.mark.parametrize(("fused", "kind"), [(True, OnGpu), (None, float)])
def test_only_a_fused_optimizer_gets_its_rate_as_a_tensor_on_the_gpu(fused, kind):
    optimizer = torch.optim.Adam([torch.zeros(1)], 0.5, fused=fused)
    scale_learning_rates(optimizer, torch.tensor(0.5).as_subclass(OnGpu))
    assert type(optimizer.param_groups[0]["lr"]) is kind
    assert optimizer.param_groups[0]["lr"] == 0.25
