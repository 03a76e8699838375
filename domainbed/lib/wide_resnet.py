"""DomainBed's name for the Wide ResNet."""

from domainbed.networks.wide_resnet import WideResNet as Wide_ResNet

__all__ = ["Wide_ResNet"]
