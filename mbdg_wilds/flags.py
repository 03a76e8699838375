"""The flags of the original MBDG trainer for WILDS. Each works, or is refused with the reason."""

import argparse
import sys
from collections.abc import Sequence

from domainbed.core.errors import UserError
from domainbed.scripts import common
from mbdg_wilds.recipes import RECIPES, STAND_IN_DEFAULTS

_DESCRIPTION = """Train on Camelyon17 or FMoW, select the epoch on OOD validation, and score the
test set. Defaults are each dataset's official recipe. The same command resumes."""
# These did nothing in the original, so only the value that changes nothing is taken.
_FIXED = {
    "mbdg_static_lam_grad": (0, "there is no gradient penalty"),
    "mbdg_dist_metric": ("KL", "the divergence is always KL"),
    "dual_lr": (None, "the dual step is --mbdg-dual-step-size"),
    "dist_url": ("env://", "torchrun passes the address in the environment"),
}


def _parser() -> common.Parser:
    parser = common.Parser("mbdg_wilds", _DESCRIPTION)
    add = parser.add_argument_group("data").add_argument
    add("--dataset", required=True, type=str.lower, choices=list(RECIPES), help="the benchmark")
    add("--data-root", "--data_dir", help="the folder that holds camelyon17_v1.0 or fmow_v1.1")
    add("--download", action="store_true", help="fetch the dataset if it is absent")
    add("--stand-in", action="store_true", help="use small synthetic data and a small network")
    for name in RECIPES:
        add(f"--{name}-split-scheme", default="official", help="official or mixed-to-test")
    add("--short-epoch", action="store_true", help="use the first 1,000 images of each split")
    add(
        "--image-size",
        "--image_size",
        type=int,
        help="resize to this side (default: 96 or 224, as stored)",
    )
    add(
        "--stain-jitter",
        type=common.fraction,
        nargs="?",
        const=0.1,
        default=0,
        metavar="STRENGTH",
        help="Camelyon17: vary each image's stains (strength 0.1 if none is given)",
    )

    add = parser.add_argument_group("training").add_argument
    add(
        "--train-alg",
        "--algorithm",
        default="ERM",
        help="any classifier of domainbed's train (default: ERM)",
    )
    add("--architecture", help="densenet (default), resnet18, resnet50, or any timm model")
    add("--pretrained", action=argparse.BooleanOptionalAction, help="start from ImageNet weights")
    add("--batch-size", type=common.positive, help="for each process (default: 32)")
    add("--n-epochs", type=common.positive, help="passes over the data (default: 10 or 60)")
    add("--optim", type=str.lower, choices=["sgd", "adam", "adadelta"], help="default: sgd or adam")
    add("--lr", type=float, help="the learning rate (default: 1e-3 or 1e-4)")
    add("--lr-decay", type=float, help="a factor applied after each epoch (default: 1 or 0.96)")
    add("--momentum", type=float, help="for SGD (default: 0.9)")
    add("--weight-decay", type=float, help="default: 0.01 or 0")
    add(
        "--trial-index",
        "--trial_seed",
        type=int,
        default=0,
        help="seeds everything, and names prediction files",
    )
    add("--hparams", help="a JSON object of further hyperparameters, as for domainbed's train")

    add = parser.add_argument_group("model-based algorithms").add_argument
    add("--model-path", help="a MUNIT checkpoint (default: train one on the training split)")
    add("--munit-config-path", help="its config, or the config to train one with")
    add("--translator-only", action="store_true", help="stop once the translator is in the cache")
    add("--delta-dim", type=int, help="the style code's length; checked against the config")
    add("--mbdg-gamma", type=float, help="the divergence to stay under (default: 0.1)")
    add("--mbdg-dual-step-size", type=float, help="default: 0.01")
    add("--dual-var-init-val", type=float, help="the dual variable's first value (default: 1)")
    add("--mbdg-static-lam-dist", type=float, help="MBDG-Reg's weight (default: 0.5)")
    add("--mbdg-num-steps", type=int, help="translations that the divergence is summed over")
    add("--mbdg-static-lam-grad", type=float, default=0, help="only 0")
    add("--mbdg-dist-metric", type=str.upper, default="KL", help="only KL")
    add("--dual-lr", help="refused: use --mbdg-dual-step-size")

    add = parser.add_argument_group("results").add_argument
    add(
        "--results-path",
        "--output_dir",
        default="results",
        help="the run's folder (default: %(default)s)",
    )
    add("--logging-root", help="a folder for a second copy of out.txt and err.txt")
    add("--log-interval", type=common.positive, default=100, help="steps between lines of progress")

    add = common.add_runtime_flags(parser).add_argument
    add("--half-prec", action="store_true", help="bf16, which is the default on a GPU that has it")
    add("--distributed", action="store_true", help="implied by torchrun")
    add("--dist-url", default="env://", help="only env://")
    add("--dist-backend", choices=["nccl", "gloo"], help="default: nccl on GPUs, otherwise gloo")
    add("--local_rank", "--local-rank", type=int, help="implied by torchrun")
    return parser


def parse_args(argv: Sequence[str] | None = None) -> argparse.Namespace:
    argv = sys.argv[1:] if argv is None else argv
    args = _parser().parse_args(argv)
    for name, (value, reason) in _FIXED.items():
        if vars(args).pop(name) != value:
            raise UserError(f"--{name.replace('_', '-')} cannot be set: {reason}")
    schemes = {name: vars(args).pop(f"{name}_split_scheme") for name in RECIPES}
    args.split_scheme = schemes[args.dataset]
    _check(args)

    recipe = RECIPES[args.dataset]
    defaults = recipe.defaults | {"image_size": recipe.image_size}
    args.argv = list(argv)
    args.given = [name for name, value in vars(args).items() if value is not None]
    if args.stand_in:
        defaults |= STAND_IN_DEFAULTS | ({"image_size": 32} if args.architecture else {})
    for name, value in defaults.items():
        if getattr(args, name) is None:
            setattr(args, name, value)
    return args


def _check(args: argparse.Namespace) -> None:
    faults = {
        "give either --data-root or --stand-in": bool(args.data_root) == args.stand_in,
        f"wilds has no split scheme {args.split_scheme!r}; use official or mixed-to-test": (
            args.split_scheme not in ("official", "mixed-to-test")
        ),
        "--stain-jitter is for camelyon17": args.stain_jitter and args.dataset != "camelyon17",
        "--half-prec and --eager contradict each other": args.half_prec and args.eager,
        "--lr-decay must be above 0 and at most 1": (
            args.lr_decay is not None and not 0 < args.lr_decay <= 1
        ),
        "--image-size must be from 16 to 2048": (
            args.image_size is not None and not 16 <= args.image_size <= 2048
        ),
    }
    for message, applies in faults.items():
        if applies:
            raise UserError(message)
