"""The flags of `compare`."""

from dataclasses import dataclass

from domainbed.config import readers
from domainbed.config.base import Role, flag
from domainbed.config.sweep import LaunchConfig, as_in_train, class_name
from domainbed.config.train import TrainConfig


@dataclass(frozen=True, kw_only=True)
class CompareConfig(LaunchConfig):
    dataset: str | None = flag(
        None,
        class_name,
        "as for train (default: ImageFolder, Manifest or Volumes, as --data_dir looks)",
        Role.SPLIT,
    )
    device: str | None = as_in_train("device")
    selection_metric: str | None = flag(
        None,
        TrainConfig.flags()["selection_metric"].read,
        "what selects and ranks classifiers: acc, balanced_acc or auroc (default: balanced_acc if "
        "the classes are unequal, else acc)",
    )
    algorithms: tuple[str, ...] = flag(
        (),
        readers.several(class_name),
        "those to compare with ERM or UNet and its translated control (default: a few strong ones)",
        nargs="+",
    )
    translators: tuple[str, ...] = flag(
        (),
        readers.several(readers.text),
        "what changes an image's domain, such as stain for H&E slides or package.module:function",
        nargs="+",
        metavar="NAME",
    )
    hparams_text: str | None = flag(
        None,
        LaunchConfig.flags()["hparams_text"].read,
        "a JSON object, laid over the defaults; each value goes to the methods that have it",
        spellings=("--hparams",),
        metavar="JSON",
    )
