"""From fetched patches to what an algorithm trains on. All of it runs on the device."""

import torch
from torch import Tensor

from domainbed.algorithms.segmentation_loss import possible_classes
from domainbed.core.distributed import world
from domainbed.datasets.scans.augmentation import AffineAugmentation, augment_intensities
from domainbed.hyperparameters import Hparams
from domainbed.translators import Translator
from domainbed.translators.randomness import StepRandomness


class PatchInputs:
    """Source and target are augmented alike, or the augmentation would give the domain away."""

    def __init__(
        self, hparams: Hparams, device: torch.device, translator: Translator | None
    ) -> None:
        self.affine = AffineAugmentation(hparams).to(device)
        self._hparams, self._translator = hparams, translator

    def labelled(self, images: Tensor, classes: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """The images, and the classes that each voxel may have."""
        images, classes = self.affine(images, classes)
        possible = possible_classes(classes[:, 0].long(), known)
        if self._hparams["translated_fraction"]:
            images, is_translated = self._translate_some(images)
            warped = self.warp(possible.to(images.dtype))
            possible = torch.where(is_translated, warped == warped.amax(1, keepdim=True), possible)
        return augment_intensities(images, self._hparams), possible

    def unlabelled(self, images: Tensor) -> Tensor:
        images, _ = self.affine(images)
        if self._hparams["translated_fraction"]:
            images, _ = self._translate_some(images)
        return augment_intensities(images, self._hparams)

    @torch.no_grad()
    def translate(self, images: Tensor) -> Tensor:
        assert self._translator is not None
        self._draws = self._translator.draw(len(images), StepRandomness(images.device))
        return self._translator.translate(images, self._draws)

    def warp(self, maps: Tensor) -> Tensor:
        """Move maps as the latest translation moved its voxels, if it did."""
        assert self._translator is not None
        return self._translator.warp(maps, self._draws)

    def _translate_some(self, images: Tensor) -> tuple[Tensor, Tensor]:
        lots = world().rand(len(images), 1, 1, 1, 1, device=images.device)
        is_translated = lots < self._hparams["translated_fraction"]
        return torch.where(is_translated, self.translate(images), images), is_translated
