"""Train one algorithm on some domains, and score it on the others. The same command resumes."""

import argparse
from collections.abc import Sequence

from domainbed.core import catalog
from domainbed.core.names import fold
from domainbed.scripts import common


def parse_args(argv: Sequence[str] | None = None) -> argparse.Namespace:
    parser = common.Parser("domainbed.scripts.train", __doc__)
    common.add_data_flags(parser)

    add = parser.add_argument_group("training").add_argument
    add(
        "--algorithm",
        default="ERM",
        help=f"{', '.join(catalog.ALGORITHM_ORDER)}, or package.module:Class (default: ERM)",
    )
    add(
        "--task",
        type=fold,
        choices=["domain_generalization", "domain_adaptation"],
        default="domain_generalization",
        help="under adaptation, the algorithm also gets unlabelled held-out images",
    )
    add(
        "--uda_holdout_fraction",
        type=common.fraction,
        default=0,
        help="the share of each held-out in-split that is set aside as unlabelled images",
    )
    add(
        "--target_supervised",
        action="store_true",
        help="segmentation's upper bound: also train on the labels of the cases set aside",
    )
    add("--hparams", help="a JSON object, laid over the default or drawn hyperparameters")
    add("--hparams_seed", type=int, default=0, help="0 gives the defaults; others a random draw")
    add("--seed", type=int, default=0, help="seeds the weights, batches, augmentation and styles")
    add("--steps", type=common.positive, help="training steps (default: the dataset's)")

    add = parser.add_argument_group("results").add_argument
    add("--output_dir", default="train_output", help="the run's folder (default: %(default)s)")
    add(
        "--checkpoint_freq",
        type=common.positive,
        help="steps between evaluations and checkpoints (default: the dataset's)",
    )
    add(
        "--selection",
        type=fold,
        choices=["validation", "translated", "last"],
        help="which checkpoint is the result (default: translated for model-based algorithms, "
        "last for DANN_UNet, otherwise validation)",
    )
    add(
        "--translated_validation",
        action="store_true",
        help="record the translated validation score for any algorithm, as a control",
    )
    add(
        "--full_train_eval",
        action="store_true",
        help="score the training domains' whole in-splits, and not a fixed sample",
    )
    add("--skip_model_save", action="store_true", help="keep no weights")
    add("--save_model_every_checkpoint", action="store_true", help="keep model_stepN.pkl too")
    common.add_runtime_flags(parser)
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_args(argv)
    from domainbed.runs import prepare_run

    prepare_run(args).execute()


if __name__ == "__main__":
    common.run_command(main)
