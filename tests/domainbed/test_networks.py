import pytest
import timm
import torch

from domainbed.core.errors import UserError
from domainbed.hparams_registry import default_hparams
from domainbed.networks import Featurizer, backbone_name


def hparams(**changes):
    return default_hparams("ERM", "PACS") | changes


@pytest.fixture(autouse=True)
def without_downloads(monkeypatch):
    """Networks that were asked for with weights come back with random ones."""
    create = timm.create_model

    def create_untrained(name, pretrained=False, **options):
        torch.manual_seed(0)
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", create_untrained)


@pytest.mark.parametrize(
    ("shape", "changes", "name", "outputs"),
    [
        ((6,), {}, "mlp", 256),
        ((2, 28, 28), {}, "mnist_cnn", 128),
        ((2, 28, 28), {"cnn_width": 16}, "mnist_cnn", 32),
        ((2, 28, 28), {"backbone": "MLP"}, "mlp", 256),
        ((3, 32, 32), {}, "wide_resnet", 128),
        ((3, 224, 224), {}, "resnet50.tv_in1k", 2048),
        ((3, 64, 64), {"resnet18": True}, "resnet18.tv_in1k", 512),
        ((3, 64, 64), {"resnet50_augmix": True}, "resnet50.ram_in1k", 2048),
        ((1, 64, 64), {"backbone": "mobilenetv3_small_050"}, "mobilenetv3_small_050", 1024),
        ((3, 64, 64), {"backbone": "vit_tiny_patch16_224"}, "vit_tiny_patch16_224", 192),
        ((3, 28, 28), {"vit": True, "dinov2": True}, "vit_base_patch14_dinov2.lvd142m", 3840),
    ],
)
def test_the_network_for_each_input_and_setting(shape, changes, name, outputs):
    assert backbone_name(shape, hparams(**changes)) == name
    featurizer = Featurizer(shape, hparams(**changes))
    assert featurizer.n_outputs == outputs
    assert featurizer(torch.rand(2, *shape)).shape == (2, outputs)


@pytest.mark.parametrize(
    ("changes", "frozen"),
    [({}, True), ({"freeze_bn": False}, False), ({"pretrained": False}, False)],
)
def test_frozen_batch_norm_keeps_its_statistics_and_trains_its_scale(changes, frozen):
    featurizer = Featurizer((3, 64, 64), hparams(resnet18=True, **changes)).train()
    featurizer(torch.rand(2, 3, 64, 64)).sum().backward()
    norm = featurizer.network.bn1
    assert (norm.running_mean == 0).all() == frozen
    assert norm.weight.grad.abs().sum() > 0


def test_extra_channels_copy_the_filters_of_rgb():
    rgb, wide = (Featurizer((channels, 64, 64), hparams(resnet18=True)) for channels in (3, 5))
    assert torch.equal(wide.network.conv1.weight, rgb.network.conv1.weight[:, [0, 1, 2, 0, 1]])


def test_a_backbone_gets_the_normalisation_of_its_own_weights():
    featurizer = Featurizer((3, 32, 32), hparams(backbone="vit_tiny_patch16_224"))
    featurizer.network = torch.nn.Identity()
    white = (1 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    torch.testing.assert_close(featurizer(white.view(1, 3, 1, 1)).flatten(), torch.ones(3))


def test_low_precision_stays_inside_the_featurizer():
    featurizer, images = Featurizer((2, 28, 28), hparams()), torch.rand(2, 2, 28, 28)
    exact = featurizer(images)
    featurizer.autocast_dtype = torch.bfloat16
    assert featurizer(images).dtype == torch.float32
    assert 0 < (featurizer(images) - exact).abs().max() < 0.05


def test_two_choices_of_network_are_refused():
    with pytest.raises(UserError, match="resnet18 and resnet50_augmix each choose"):
        backbone_name((3, 224, 224), hparams(resnet18=True, resnet50_augmix=True))
