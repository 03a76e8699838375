"""How new files are read for a classifier: as its training images were, if they fit."""

from collections.abc import Sequence

import numpy as np

from domainbed.config import readers
from domainbed.core.errors import UserError
from domainbed.datasets.decoding import Reading
from domainbed.datasets.pixel_range import PIXEL_RANGE, Range, choose_range, range_misfit
from domainbed.models import Classifier


class ModelReading:
    def __init__(self, model: Classifier, pixel_range: Sequence[str] = ()) -> None:
        """`pixel_range` holds the values of that flag."""
        if not model.takes_pixels or model.input_shape[1] != model.input_shape[2]:
            raise UserError(
                "this model's dataset prepares its own inputs; use domainbed.load instead"
            )
        self.reading = Reading(model.input_shape[1], _asked_range(model, list(pixel_range)))
        # A range that someone chose, such as a CT window, may be meant to hide most values.
        self._is_chosen = bool(pixel_range) or model.hparams.get("pixel_range") != "auto"

    def check(self, name: str, facts: np.ndarray) -> list[str]:
        """Refuse pictures that would be nearly blank. With a chosen range, return a note."""
        if (misfit := range_misfit(name, facts, self.reading.pixel_range)) is None:
            return []
        if self._is_chosen:
            return [misfit]
        raise UserError(
            f"{misfit}; pass --pixel_range LOW HIGH or each_image, or --pixel_range model if the "
            "difference is real"
        )


def _asked_range(model: Classifier, words: list[str]) -> Range | None:
    if words in ([], ["model"]):
        return model.pixel_range
    if words == ["each_image"]:
        return None
    try:
        ends = PIXEL_RANGE.checked("pixel_range", list(map(readers.number, words)))
    except (ValueError, UserError):
        raise UserError(
            "--pixel_range takes model, each_image or a rising pair such as 0 4096"
        ) from None
    return choose_range(ends, [])
