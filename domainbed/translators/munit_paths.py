"""Where default translators live, and which shipped config trains them."""

from collections.abc import Sequence
from pathlib import Path

from domainbed.core.files import cache_folder
from domainbed.datasets import MultipleDomainDataset
from munit.config import SHIPPED_CONFIGS


def default_model_folder(dataset: type[MultipleDomainDataset], test_envs: Sequence[int]) -> Path:
    """It holds one translator for each set of training images and config."""
    held_out = "-".join(map(str, sorted(test_envs))) or "none"
    return cache_folder() / "translators" / dataset.__name__ / f"held-out-{held_out}"


def default_config_path(dataset: type[MultipleDomainDataset], side: int | None = None) -> Path:
    side = side or dataset.INPUT_SHAPE[-1]
    by_size = "small" if side < 48 else "96px" if side < 160 else "224px"
    return SHIPPED_CONFIGS / f"{dataset.TRANSLATOR_CONFIG or by_size}.yaml"


def config_path(given: str) -> Path:
    """A path, or the name of a shipped config."""
    shipped = {path.stem: path for path in SHIPPED_CONFIGS.glob("*.yaml")}
    return shipped.get(given, Path(given).expanduser())
