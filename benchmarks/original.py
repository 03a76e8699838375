"""Runs an original tool, from a checkout of it. This file imports nothing of ours.

`train FLAGS` is its train command. `munit FLAGS` drives its MUNIT trainer on noise, since its own
script has no choice of images. `nnunet FLAGS` has an installed nnU-Net contour one scan.
"""

import argparse
import importlib
import itertools
import json
import pkgutil
import runpy
import sys
import time
from pathlib import Path
from typing import Any

import torch
import yaml


def _stay(value: Any, *args: Any, **options: Any) -> Any:
    return value


def _translate_any_image(wrapper: Any, images: torch.Tensor, style: torch.Tensor) -> torch.Tensor:
    return wrapper._gen_B.decode(wrapper._gen_A.encode(images)[0], style)


def train() -> None:
    networks = importlib.import_module("domainbed.networks")
    if hasattr(networks, "MUNITModelOfNatVar"):  # as it stands, it takes only two-channel digits
        networks.MUNITModelOfNatVar.forward = _translate_any_image
    runpy.run_module("domainbed.scripts.train", run_name="__main__")


def train_translator() -> None:
    parser = argparse.ArgumentParser()
    for flag, kind in {"config": Path, "output_dir": Path, "image_size": int}.items():
        parser.add_argument(f"--{flag}", type=kind)
    parser.add_argument("--checkpoint_freq", type=int)
    args = parser.parse_args()
    sys.path.append("domainbed/munit")
    config, on_gpu = yaml.safe_load(args.config.read_text()), torch.cuda.is_available()
    torch.backends.cudnn.benchmark = True
    trainer = importlib.import_module("core.trainer").MUNIT_Trainer(config).cuda()
    sides = torch.rand(2, config["batch_size"], 3, args.image_size, args.image_size).cuda()
    args.output_dir.mkdir()
    for record in itertools.count():
        started, steps = time.perf_counter(), args.checkpoint_freq if record else 1
        for _ in range(steps):
            trainer.dis_update(*sides, config)
            trainer.gen_update(*sides, config)
            float(trainer.loss_gen_total.detach())  # waits for the device
        measured = {
            "step_time": (time.perf_counter() - started) / steps,
            "mem_gb": torch.cuda.max_memory_allocated() / 2**30 if on_gpu else 0,
        }
        with (args.output_dir / "results.jsonl").open("a") as results:
            print(json.dumps(measured), file=results)


def _nnunet_configuration(hparams: dict[str, Any]) -> dict[str, Any]:
    """Its usual preprocessing of CT, with the spacing, patch and widths of our hyperparameters."""
    levels = hparams["unet_levels"]
    network = {
        "n_stages": levels,
        "features_per_stage": [hparams["unet_width"] * 2**level for level in range(levels)],
        "kernel_sizes": 3,
        "strides": [[1] * 3] + [[2] * 3] * (levels - 1),
        "n_conv_per_stage": 2,
        "n_conv_per_stage_decoder": 2,
        "conv_op": torch.nn.Conv3d,
        "norm_op": torch.nn.InstanceNorm3d,
        "nonlin": torch.nn.LeakyReLU,
        "nonlin_kwargs": {"inplace": True},
        "norm_op_kwargs": {"affine": True},
    }
    configuration = {
        "preprocessor_name": "DefaultPreprocessor",
        "spacing": hparams["spacing"][::-1],
        "patch_size": hparams["patch_size"][::-1],
        "normalization_schemes": ["CTNormalization"],
        "use_mask_for_norm": [False],
        "architecture": {"arch_kwargs": network},
    }
    for kind, order in {"data": 3, "seg": 1, "probabilities": 1}.items():
        configuration[f"resampling_fn_{kind}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{kind}_kwargs"] = {"is_seg": kind == "seg", "order": order}
    return configuration


def contour() -> None:
    parser = argparse.ArgumentParser()
    for flag in ("hparams", "input", "output"):
        parser.add_argument(f"--{flag}")
    args = parser.parse_args()
    hparams = json.loads(Path(args.hparams).read_text())
    configuration = _nnunet_configuration(hparams)
    intensities = {"mean": 0, "std": 100, "percentile_00_5": -1000, "percentile_99_5": 1000}
    plans = pkgutil.resolve_name("nnunetv2.utilities.plans_handling.plans_handler:PlansManager")(
        {
            "configurations": {"ours": configuration},
            "transpose_forward": [0, 1, 2],
            "transpose_backward": [0, 1, 2],
            "image_reader_writer": "SimpleITKIO",
            "foreground_intensity_properties_per_channel": {"0": intensities},
        }
    )
    labels = {"background": 0} | {name: k for k, name in enumerate(hparams["organs"], start=1)}
    dataset = {"labels": labels, "channel_names": {"0": "CT"}, "file_ending": ".nii.gz"}
    unet = pkgutil.resolve_name("dynamic_network_architectures.architectures.unet:PlainConvUNet")
    network = unet(1, num_classes=len(labels), **configuration["architecture"]["arch_kwargs"])
    predictor = pkgutil.resolve_name("nnunetv2.inference.predict_from_raw_data:nnUNetPredictor")(
        use_mirroring=False, device=torch.device("cuda" if torch.cuda.is_available() else "cpu")
    )
    predictor.manual_initialization(
        network, plans, plans.get_configuration("ours"), [network.state_dict()], dataset, "", None
    )
    scan = plans.image_reader_writer_class().read_images([args.input])
    predictor.predict_single_npy_array(*scan, output_file_truncated=args.output)


if __name__ == "__main__":
    sys.path[0] = ""  # the checkout, and not this file's folder
    sys.modules["outdated"] = None  # type: ignore[assignment]  # or wilds asks the network
    if not torch.cuda.is_available():  # parts of both tools insist on a GPU
        for owner in (torch.Tensor, torch.nn.Module):
            owner.cuda = _stay  # type: ignore[assignment, method-assign]
    {"train": train, "munit": train_translator, "nnunet": contour}[sys.argv.pop(1)]()
