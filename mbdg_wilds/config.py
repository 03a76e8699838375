"""The flags of the original MBDG trainer for WILDS. Each works, or is refused with the reason."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from domainbed.config import Role, RunConfig, flag, readers
from domainbed.config.readers import number, path, positive, switch, text
from domainbed.core.errors import UserError
from mbdg_wilds.recipes import RECIPES

_DATA = Role.SPLIT | Role.CONDITION
_SCHEMES = ("official", "mixed-to-test")


def _only(value: Any, reason: str) -> Callable[[Any], Any]:
    """For flags that did nothing in the original: only the value that changes nothing is taken."""

    def read(given: Any) -> Any:
        if str(given).lower() not in (str(value).lower(), f"{value}.0"):
            raise UserError(f"{given} cannot be used: {reason}")
        return value

    return read


def _scheme(given: Any) -> str:
    if given not in _SCHEMES:
        raise UserError(f"wilds has no split scheme {given!r}; use {' or '.join(_SCHEMES)}")
    return given


@dataclass(frozen=True, kw_only=True)
class WildsConfig(RunConfig):
    """Flags without a default take the dataset's recipe."""

    COMMAND = "mbdg_wilds"
    SEPARATOR = "-"

    dataset: Any = flag(
        None, readers.one_of(*RECIPES), "camelyon17 or fmow", Role.SPLIT, required=True
    )
    data_dir: str | None = flag(
        None,
        path,
        "the folder that holds camelyon17_v1.0 or fmow_v1.1",
        Role.PLACE,
        spellings=("--data-root", "--data_dir"),
    )
    download: bool = flag(False, switch, "fetch the dataset if it is absent", Role.PLACE)
    stand_in: bool = flag(False, switch, "use small synthetic data and a small network", _DATA)
    camelyon17_split_scheme: str = flag("official", _scheme, "official or mixed-to-test", _DATA)
    fmow_split_scheme: str = flag("official", _scheme, "official or mixed-to-test", _DATA)
    short_epoch: bool = flag(False, switch, "use the first 1,000 images of each split", _DATA)
    image_size: int | None = flag(
        None,
        readers.whole(16, 2048),
        "resize to this side (default: 96 or 224, as stored)",
        _DATA,
        spellings=("--image-size", "--image_size"),
    )
    trial_seed: int = flag(
        0,
        readers.seed,
        "seeds everything, and names prediction files",
        Role.SPLIT,
        spellings=("--trial-index", "--trial_seed"),
    )
    seed: int = flag(0, readers.seed, "seeds the classifier alone (default: the trial's index)")
    stain_jitter: float = flag(
        0,
        readers.fraction,
        "Camelyon17: vary each image's stains (strength 0.1 if none is given)",
        Role.SEARCHED,
        nargs="?",
        const=0.1,
        metavar="STRENGTH",
    )

    algorithm: Any = flag(
        "ERM",
        readers.name_or_class,
        "any classifier of domainbed's train (default: ERM)",
        spellings=("--train-alg", "--algorithm"),
    )
    official_recipe: bool | None = flag(
        None,
        switch,
        "train IRM, CORAL and DANN as WILDS does (default), and not as DomainBed does",
        Role.CONDITION,
        former=False,
    )
    architecture: str | None = flag(
        None, text, "densenet (default), resnet18, resnet50, or any timm model"
    )
    pretrained: bool | None = flag(None, switch, "start from ImageNet weights")
    # The batch that counts is the global one, which is among the hyperparameters.
    batch_size: int | None = flag(None, positive, "for each process (default: 32)", Role.EXECUTION)
    n_epochs: int | None = flag(
        None, positive, "passes over the data (default: 10 or 60)", Role.CONDITION
    )
    optim: str | None = flag(
        None, readers.one_of("sgd", "adam", "adadelta"), "sgd, adam or adadelta"
    )
    lr: float | None = flag(None, number, "the learning rate (default: 1e-3 or 1e-4)")
    lr_decay: float | None = flag(
        None, number, "a factor applied after each epoch (default: 1 or 0.96)", Role.SEARCHED
    )
    momentum: float | None = flag(None, number, "for SGD (default: 0.9)")
    weight_decay: float | None = flag(None, number, "default: 0.01 or 0")

    model_path: str | None = flag(
        None, path, "a MUNIT checkpoint (default: train one on the training split)", Role.PLACE
    )
    munit_config_path: str | None = flag(
        None, path, "its config, or the config to train one with", Role.PLACE
    )
    translator_only: bool = flag(False, switch, "stop once the translator is in the cache")
    delta_dim: int | None = flag(None, positive, "the style code's length; checked against MUNIT's")
    mbdg_gamma: float | None = flag(None, number, "the divergence to stay under (default: 0.1)")
    mbdg_dual_step_size: float | None = flag(None, number, "default: 0.01")
    dual_var_init_val: float | None = flag(None, number, "the dual variable at first (default: 1)")
    mbdg_static_lam_dist: float | None = flag(None, number, "MBDG-Reg's weight (default: 0.5)")
    mbdg_num_steps: int | None = flag(None, positive, "translations to sum the divergence over")
    mbdg_static_lam_grad: float = flag(0, _only(0, "there is no gradient penalty"), "only 0")
    mbdg_dist_metric: str = flag("KL", _only("KL", "the divergence is always KL"), "only KL")
    dual_lr: None = flag(
        None,
        _only(None, "the dual step is --mbdg-dual-step-size"),
        "refused: use --mbdg-dual-step-size",
    )

    output_dir: str = flag(
        "results",
        path,
        "the run's folder (default: results)",
        Role.PLACE,
        spellings=("--results-path", "--output_dir"),
    )
    logging_root: str | None = flag(
        None, path, "a folder for a second copy of out.txt and err.txt", Role.PLACE
    )
    log_interval: int = flag(100, positive, "steps between lines of progress", Role.EXECUTION)
    half_prec: bool = flag(False, switch, "bf16, which is the default on a GPU", Role.EXECUTION)
    distributed: bool = flag(False, switch, "implied by torchrun", Role.EXECUTION)
    dist_url: str = flag(
        "env://", _only("env://", "torchrun passes the address"), "only env://", Role.EXECUTION
    )
    dist_backend: str | None = flag(
        None, readers.one_of("nccl", "gloo"), "default: nccl on GPUs, else gloo", Role.EXECUTION
    )
    local_rank: int | None = flag(
        None,
        readers.whole(0),
        "implied by torchrun",
        Role.EXECUTION,
        spellings=("--local_rank", "--local-rank"),
    )

    def __post_init__(self) -> None:
        if bool(self.data_dir) == self.stand_in:
            raise UserError("give either --data-root or --stand-in")
        if self.stain_jitter and self.dataset != "camelyon17":
            raise UserError("--stain-jitter is for camelyon17")
        if self.half_prec and self.eager:
            raise UserError("--half-prec and --eager contradict each other")
        if self.lr_decay is not None and not 0 < self.lr_decay <= 1:
            raise UserError("--lr-decay must be above 0 and at most 1")

    @property
    def split_scheme(self) -> str:
        return getattr(self, f"{self.dataset}_split_scheme")
