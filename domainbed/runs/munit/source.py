"""The MUNIT of a classifier's run: the user's own, or the default one for its images."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from domainbed.config import RunConfig
from domainbed.core.distributed import leader_only
from domainbed.core.errors import UserError
from domainbed.core.files import short_digest
from domainbed.datasets.splits import SplitDataset
from domainbed.engine.runtime import Runtime
from domainbed.hyperparameters import Hparams
from domainbed.runs.munit.provenance import check_provenance
from domainbed.runs.munit.run import probe_pixels
from domainbed.runs.munit.training import MunitTraining
from domainbed.runs.stored import StoredRun
from domainbed.translators.munit import Munit
from domainbed.translators.munit_paths import config_path, default_config_path, default_model_folder
from munit import load_config
from munit.quality import measure, translate_in_fixed_styles
from munit.translator import load_generators

HOURS_UNASKED = 3


class MunitSource:
    """Refuses what it can when built, and leaves any training to `obtain`."""

    def __init__(
        self, data: SplitDataset, config: RunConfig, given: Hparams, runtime: Runtime
    ) -> None:
        """`given` holds only the hyperparameters that the user chose."""
        self._data, self._config, self._runtime = data, config, runtime
        self._is_asked_for = "translator" in given or "mbdg_config_path" in given
        default_model = default_model_folder(type(data.dataset), data.test_envs)
        model = Path(given.get("mbdg_model_path", default_model)).expanduser()
        recipe = config_path(given["mbdg_config_path"]) if "mbdg_config_path" in given else None

        self._training = None
        if model == default_model:
            self._training = MunitTraining(data, load_config(recipe or self._default_recipe(model)))
            self.config_path = self._training.cache_folder / "config.yaml"
            self.model_path = self._training.cache_folder / "model.pt"
            self.key, self.style_dim = self._training.key, self._training.config.gen.style_dim
        else:
            self.model_path = model / "model.pt" if model.is_dir() else model
            if not self.model_path.exists():
                raise UserError(f"the translator {self.model_path} does not exist")
            self.config_path = recipe or _config_near(self.model_path)
            self._loaded = self._load()
            self.key, self.style_dim = self._loaded.images_digest(), self._loaded.num_draws

    def _default_recipe(self, default_model: Path) -> Path:
        """A stored run keeps the config that it began with, if the shipped one has changed."""
        stored = StoredRun.read(self._config)
        if stored and not any(
            map(stored.was_given, ("hparams.mbdg_config_path", "munit_config_path"))
        ):
            folder = default_model / str(stored.identity.get("translator"))
            if (folder / "config.yaml").exists():
                return folder / "config.yaml"
        dataset = self._data.dataset
        return default_config_path(type(dataset), dataset.input_shape[-1])

    def refuse_days_of_work(self, quick_choice: str | list[str]) -> None:
        """Unless the user asked for a MUNIT. `quick_choice` is a translator to propose instead."""
        if self._training and not self._is_asked_for:
            command = self._config.command_with({"translator": quick_choice})
            remedy = (
                'give "translator": "munit" in --hparams to go ahead, or use a translator that '
                f"needs no training: {command}"
            )
            self._training.refuse_if_slow(self._runtime, HOURS_UNASKED, remedy)

    def obtain(self) -> Munit:
        translator = self._train_and_load() if self._training else self._loaded
        report = translator.report
        found = " (found by reconstruction)" if report["pixel_range_found"] else ""
        print(
            f"Translator {self.model_path}\n"
            f"  {report['provenance']}; pixel range {report['pixel_range']}{found}; "
            f"diversity {report['diversity']:.2f}; content {report['content']:.2f}"
        )
        for warning in report["warnings"]:
            print(f"  Warning: {warning}")
        return translator

    @leader_only
    def _train_and_load(self) -> Munit:
        assert self._training is not None
        self._training.ensure_cached(self._runtime)
        return self._load()

    def _load(self) -> Munit:
        config = load_config(self.config_path)
        generators, extras = load_generators(self.model_path, config)
        provenance = check_provenance(extras.get("record"), self._data, self.model_path)
        pixels = probe_pixels(self._data).to(self._runtime.device)
        generators.to(self._runtime.device)
        pixel_range = config.pixel_range or generators.find_pixel_range(pixels)
        translator = self._runtime.place(generators.translator(pixel_range))
        quality = measure(pixels, translate_in_fixed_styles(translator, pixels))
        behaviour = f"{config.gen.activ} {config.gen.pad_type} {pixel_range}".encode()
        report: dict[str, Any] = {
            "path": str(self.model_path),
            "fingerprint": short_digest(self.model_path.read_bytes() + behaviour),
            "provenance": provenance,
            "pixel_range": pixel_range,
            "pixel_range_found": config.pixel_range is None,
            **asdict(quality),
            "warnings": quality.faults(config.min_diversity, config.min_content),
        }
        source = report["fingerprint"]
        if self._training:
            source = short_digest(repr(self._training.config).encode())
        return Munit(translator.cpu(), source, report)


def _config_near(model: Path) -> Path:
    """Beside the model, as we and MBDG keep it, or one level up, as MUNIT does."""
    for folder in model.absolute().parents[:2]:
        if (folder / "config.yaml").exists():
            return folder / "config.yaml"
    raise UserError(f"there is no config.yaml near {model}; give mbdg_config_path too")
