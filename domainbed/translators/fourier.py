"""Fourier mixing (Xu et al. 2021): an image's phases, with amplitudes nearer another image's."""

from typing import ClassVar, Self

import torch
from torch import Tensor

from domainbed.core.files import short_digest
from domainbed.hyperparameters import Hparam, Hparams
from domainbed.translators.base import Context, Translator

_PARTNERS = 256


class Fourier(Translator):
    """Partners come from a fixed bank: those of the batch would differ from process to process."""

    NAME = "fourier"
    HPARAMS: ClassVar = {"fourier_strength": Hparam(1.0, maximum=1)}
    num_draws = 2
    provenance = "amplitudes of the training domains' in-splits"
    amplitudes: Tensor

    def __init__(self, settings: Hparams, partners: Tensor) -> None:
        super().__init__(settings)
        self._partners_digest = short_digest(partners.contiguous().numpy().tobytes())
        self.register_buffer("amplitudes", torch.fft.rfft2(partners).abs())

    @classmethod
    def build(cls, context: Context) -> Self:
        assert context.training_images is not None
        return cls(cls.settings_in(context), context.training_images(_PARTNERS))

    def forward(self, images: Tensor, draws: Tensor) -> Tensor:
        partner, share = draws.unbind(1)
        partners = self.amplitudes[(partner * len(self.amplitudes)).long()]
        spectrum = torch.fft.rfft2(images)
        share = self.settings["fourier_strength"] * share[:, None, None, None]
        mixed = torch.polar(spectrum.abs().lerp(partners, share), spectrum.angle())
        return torch.fft.irfft2(mixed, images.shape[2:]).clamp(0, 1)

    def images_digest(self) -> str:
        return self._partners_digest
