"""The translator of a classifier's run: the user's own, or the default one for its images."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from domainbed.core.distributed import leader_only
from domainbed.core.errors import UserError
from domainbed.core.files import short_digest
from domainbed.datasets.splits import SplitDataset
from domainbed.engine.runtime import Runtime
from domainbed.hyperparameters import Hparams
from domainbed.runs.munit.provenance import check_provenance
from domainbed.runs.munit.training import TranslatorRecipe
from domainbed.tasks.translation import probe_pixels
from domainbed.translators.munit_paths import config_path, default_config_path, default_model_folder
from munit import Translator, load_config
from munit.quality import measure, translate_in_fixed_styles
from munit.translator import load_generators

CheckedTranslator = tuple[Translator, dict[str, Any]]  # with its report


class TranslatorSupply:
    """Refuses what it can when built, and leaves any training to `obtain`."""

    def __init__(self, data: SplitDataset, typed: Hparams, runtime: Runtime) -> None:
        """`typed` holds only the hyperparameters that the user gave."""
        self._data, self._runtime = data, runtime
        dataset = type(data.dataset)
        default_model = default_model_folder(dataset, data.test_envs)
        model = Path(typed.get("mbdg_model_path", default_model)).expanduser()
        config = config_path(typed["mbdg_config_path"]) if "mbdg_config_path" in typed else None

        self._recipe = None
        if model == default_model:
            config = config or default_config_path(dataset, data.dataset.input_shape[-1])
            self._recipe = TranslatorRecipe(data, load_config(config))
            self.config_path = self._recipe.cache_folder / "config.yaml"
            self.model_path = self._recipe.cache_folder / "model.pt"
            self.key, self.style_dim = self._recipe.key, self._recipe.config.gen.style_dim
            self.source = short_digest(repr(self._recipe.config).encode())  # the same for any trial
        else:
            self.model_path = model / "model.pt" if model.is_dir() else model
            if not self.model_path.exists():
                raise UserError(f"the translator {self.model_path} does not exist")
            self.config_path = config or _config_near(self.model_path)
            self._checked = self._load()
            self.key = self.source = self._checked[1]["fingerprint"]
            self.style_dim = self._checked[0].style_dim

    def obtain(self) -> CheckedTranslator:
        translator, report = self._train_and_load() if self._recipe else self._checked
        print(
            f"Translator {self.model_path}\n"
            f"  {report['provenance']}; pixel range {report['pixel_range']}"
            f"{' (found by reconstruction)' if report['pixel_range_found'] else ''}; "
            f"diversity {report['diversity']:.2f}; content {report['content']:.2f}"
        )
        for warning in report["warnings"]:
            print(f"  Warning: {warning}")
        return translator.to(self._runtime.device), report

    @leader_only
    def _train_and_load(self) -> CheckedTranslator:
        assert self._recipe is not None
        self._recipe.ensure_cached(self._runtime)
        return self._load()

    def _load(self) -> CheckedTranslator:
        config = load_config(self.config_path)
        generators, extras = load_generators(self.model_path, config)
        provenance = check_provenance(extras.get("record"), self._data, self.model_path)
        pixels = probe_pixels(self._data).to(self._runtime.device)
        generators.to(self._runtime.device)
        pixel_range = config.pixel_range or generators.find_pixel_range(pixels)
        translator = self._runtime.place(generators.translator(pixel_range))
        quality = measure(pixels, translate_in_fixed_styles(translator, pixels))
        behaviour = f"{config.gen.activ} {config.gen.pad_type} {pixel_range}".encode()
        report = {
            "path": str(self.model_path),
            "fingerprint": short_digest(self.model_path.read_bytes() + behaviour),
            "provenance": provenance,
            "pixel_range": pixel_range,
            "pixel_range_found": config.pixel_range is None,
            **asdict(quality),
            "warnings": quality.faults(config.min_diversity, config.min_content),
        }
        return translator.cpu(), report


def _config_near(model: Path) -> Path:
    """Beside the model, as we and MBDG keep it, or one level up, as MUNIT does."""
    for folder in model.absolute().parents[:2]:
        if (folder / "config.yaml").exists():
            return folder / "config.yaml"
    raise UserError(f"there is no config.yaml near {model}; give mbdg_config_path too")
