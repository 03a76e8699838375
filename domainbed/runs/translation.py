"""A run's translator: tried before anything is written, and trained first if it is a MUNIT."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from domainbed.core.files import short_digest
from domainbed.core.plugins import as_json_values
from domainbed.engine.runtime import Runtime, seed_everything
from domainbed.reports.samples import save_sample_grid
from domainbed.runs.munit.source import MunitSource
from domainbed.translators import Context, Translator, as_list, make_translator
from domainbed.translators.munit import Munit
from domainbed.translators.trial import try_translator


class RunTranslator:
    translator: Translator  # once `obtain` has returned

    def __init__(
        self, context: Context, samples: Tensor, runtime: Runtime, munit: MunitSource | None = None
    ) -> None:
        """`samples` are a few training images. `munit` is needed if the choice includes it."""
        self._choice, self._context = context.hparams["translator"], context
        self._samples, self._runtime, self._munit = samples.to(runtime.device), runtime, munit
        self.munit_key = munit.key if munit else None

        recipes = []
        for part in as_list(self._choice):
            if part != Munit.NAME:
                translator = make_translator(part, context).to(runtime.device).eval()
                recipes.append(translator.recipe())
                self._try(translator)
            elif munit is None:
                Munit.check_fits(context)
        self.code = " ".join(recipe["code"] for recipe in recipes if "code" in recipe)

    def _try(self, translator: Translator) -> Tensor:
        seed_everything("trial")  # for a function that draws by itself
        return try_translator(translator, self._samples, self._context.holds_pixels)

    def obtain(self) -> Translator:
        """The translator, on the device."""
        context = replace(self._context, munit=self._munit.obtain() if self._munit else None)
        self.translator = make_translator(self._choice, context).to(self._runtime.device).eval()
        self._munit_report = context.munit.report if isinstance(context.munit, Munit) else {}
        return self.translator

    @property
    def name(self) -> str:
        return "+".join(as_json_values(as_list(self._choice)))

    @property
    def source(self) -> str:
        """Stands for the translator in every trial: it leaves out the images that it saw."""
        recipe = self.translator.recipe()
        if isinstance(self.translator, Munit):
            return recipe
        return f"{self.name} {short_digest(json.dumps(recipe).encode())[:6]}"

    def report(self) -> dict[str, Any]:
        fingerprint = self.translator.images_digest()
        if not isinstance(self.translator, Munit):
            fingerprint = short_digest(f"{self.source} {fingerprint}".encode())
        return self._munit_report | {
            "name": self.name,
            "fingerprint": fingerprint,
            "provenance": self.translator.provenance,
        }

    def save_sheet(self, path: Path) -> None:
        """Real images on top, and four translations of each below."""
        images, translations = self._samples, self._try(self.translator)
        if images.dim() == 5:  # scans show their middle slice
            middle = images.shape[2] // 2
            images, translations = images[:, :, middle], translations[:, :, :, middle]
        if not self._context.holds_pixels:
            lowest, highest = images.aminmax()
            images, translations = (
                (x - lowest) / (highest - lowest) for x in (images, translations)
            )
        save_sample_grid(images, translations.clamp(0, 1), path)
