"""What `train_munit` does."""

from pathlib import Path
from typing import Any

from domainbed import hparams_registry
from domainbed.config import MunitConfig
from domainbed.core.distributed import world
from domainbed.core.errors import as_user_errors
from domainbed.core.transcript import transcript
from domainbed.datasets import get_dataset_class
from domainbed.datasets.outside import require_pixels
from domainbed.engine.run_folder import RunFolder
from domainbed.engine.runtime import Runtime
from domainbed.runs.image_data import ImageData
from domainbed.runs.munit.training import MunitTraining
from domainbed.runs.resolution import with_dataset, with_held_out_domains
from domainbed.translators.munit_paths import config_path, default_config_path
from munit import load_config


def train_munit(config: MunitConfig) -> dict[str, Any]:
    with (
        as_user_errors(),
        Runtime.started(config) as runtime,
    ):
        training = _prepare(config, runtime)
        if config.output_dir is None:
            path, summary = training.cache_folder, training.ensure_cached(runtime)
        else:
            path = Path(config.output_dir).expanduser()
            with RunFolder(path, training.identity).claimed() as folder, transcript(path):
                summary = training.train_in(folder, runtime)
    print(
        f"\nTranslator: {path / 'model.pt'}\n"
        f"Diversity {summary['diversity']:.2f}, content {summary['content']:.2f}; "
        f"look at {path / 'samples.png'}"
    )
    return summary | {"path": str(path / "model.pt")}


def _prepare(config: MunitConfig, runtime: Runtime) -> MunitTraining:
    config = with_held_out_domains(with_dataset(config, "a translator", "classification"))
    dataset = get_dataset_class(config.dataset)
    declared = hparams_registry.dataset_hparams(dataset)
    given = dict(config.hparams)
    if config.image_size is not None:
        given["image_size"] = config.image_size
    hparams = hparams_registry.default_values(declared)
    hparams |= hparams_registry.checked_values(declared, given, [dataset])
    data = ImageData(config, hparams).splits
    require_pixels(data.dataset)

    default = default_config_path(type(data.dataset), data.dataset.input_shape[-1])
    recipe = load_config(config_path(config.config) if config.config else default)
    recipe.max_iter = config.steps or recipe.max_iter
    recipe.snapshot_save_iter = config.checkpoint_freq or recipe.snapshot_save_iter
    world().local_size(recipe.batch_size, "the config's batch_size")
    training = MunitTraining(data, recipe)
    if config.max_cpu_hours is not None:
        remedy = (
            'give "translator": "munit" to go ahead, or one that needs no training, such as '
            '"translator": "colour"'
        )
        training.refuse_if_slow(runtime, config.max_cpu_hours, remedy)
    return training
