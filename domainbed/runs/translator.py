"""A run of `train_munit`."""

import argparse
from pathlib import Path

from domainbed import hparams_registry
from domainbed.core.distributed import world
from domainbed.core.transcript import transcript
from domainbed.datasets.outside import require_pixels
from domainbed.engine.run_folder import RunFolder
from domainbed.engine.runtime import Runtime
from domainbed.runs.flags import load_images, resolve_data_flags
from domainbed.runs.munit.training import TranslatorRecipe
from domainbed.translators.munit_paths import config_path, default_config_path
from munit import load_config


def train_translator(args: argparse.Namespace) -> None:
    runtime = Runtime.start(args.eager, args.deterministic)
    resolve_data_flags(args, "a translator", "classification")
    typed = {} if args.image_size is None else {"image_size": args.image_size}
    hparams = hparams_registry.default_hparams("ERM", args.dataset)
    data = load_images(args, hparams | hparams_registry.checked_hparams("ERM", args.dataset, typed))
    require_pixels(data.dataset)
    default = default_config_path(type(data.dataset), data.dataset.input_shape[-1])
    config = load_config(config_path(args.config) if args.config else default)
    config.max_iter = args.steps or config.max_iter
    config.snapshot_save_iter = args.checkpoint_freq or config.snapshot_save_iter
    recipe = TranslatorRecipe(data, config)
    world().local_size(config.batch_size, "the config's batch_size")

    if args.output_dir is None:
        path, summary = recipe.cache_folder, recipe.ensure_cached(runtime)
    else:
        path = Path(args.output_dir).expanduser()
        with RunFolder(path, recipe.identity).claimed() as folder, transcript(path):
            summary = recipe.train_in(folder, runtime)
    print(
        f"\nTranslator: {path / 'model.pt'}\n"
        f"Diversity {summary['diversity']:.2f}, content {summary['content']:.2f}; "
        f"look at {path / 'samples.png'}"
    )
