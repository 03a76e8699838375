"""Runs an original tool, from inside a checkout of it. This file imports nothing of ours.

`train FLAGS` is its train command. `munit FLAGS` drives its MUNIT trainer on noise, since its own
script has no choice of images.
"""

import argparse
import importlib
import itertools
import json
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


if __name__ == "__main__":
    sys.path[0] = ""  # the checkout, and not this file's folder
    sys.modules["outdated"] = None  # type: ignore[assignment]  # or wilds asks the network
    if not torch.cuda.is_available():  # parts of both tools insist on a GPU
        for owner in (torch.Tensor, torch.nn.Module):
            owner.cuda = _stay  # type: ignore[assignment, method-assign]
    {"train": train, "munit": train_translator}[sys.argv.pop(1)]()
