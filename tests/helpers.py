import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from domainbed import runs
from domainbed.algorithms import ALGORITHMS, get_algorithm_class
from domainbed.engine.runtime import Runtime
from domainbed.scripts import common, train
from mbdg_wilds import __main__ as wilds_trainer
from mbdg_wilds import run as wilds_run
from tests import processes

GOLDEN = Path(__file__).with_name("golden")  # numbers from the original tools
RUNTIMES = ExitStack()
CLASSIFIERS = [name for name in ALGORITHMS if get_algorithm_class(name).TASK == "classification"]
TINY_TRANSLATOR = """
max_iter: 4
snapshot_save_iter: 2
batch_size: 2
style_swap_w: 1
style_prior_w: 1
edge_w: 1
min_diversity: 0
min_content: 0
gen: {dim: 4, mlp_dim: 8, style_dim: 2, n_downsample: 1, n_res: 1}
dis: {dim: 4, n_layer: 2, num_scales: 1}
"""


def make_image_tree(root, domains=("east", "north", "west"), per_class=8):
    """Synthetic noise in two classes, of which `tall` has a bright column."""
    random = np.random.default_rng(0)
    for domain in domains:
        for name in ("flat", "tall"):
            (root / domain / name).mkdir(parents=True)
            for index in range(per_class):
                pixels = random.integers(0, 128, (20, 20, 3), dtype=np.uint8)
                pixels[:, 8:12] += 127 * (name == "tall")
                Image.fromarray(pixels).save(root / domain / name / f"{index}.png")
    return root


def save_backbone(folder, seed=0):
    """Random weights, which count as pretrained, with a preprocessing of their own."""
    import timm

    torch.manual_seed(seed)
    own = {"input_size": [3, 32, 32], "mean": [0.5] * 3, "std": [0.1] * 3, "classifier": "fc"}
    config = {"architecture": "test_resnet", "pretrained_cfg": own}
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    torch.save(timm.create_model("test_resnet").state_dict(), folder / "pytorch_model.bin")
    return f"local-dir:{folder}"


def scramble_unseen_images(tree, run):
    """Overwrite the held-out domain `west`, and the run's validation images, with noise."""
    unseen, noise = [*tree.glob("west/*/*")], np.random.default_rng(1)
    for split, domain in zip(run.data.validation_splits, ("east", "north"), strict=True):
        unseen += [sorted(tree.glob(f"{domain}/*/*"))[item] for item in split.items]
    for path in unseen:
        Image.fromarray(noise.integers(0, 256, (20, 20, 3), dtype=np.uint8)).save(path)


def as_argv(flags):
    argv = []
    for name, value in flags.items():
        values = value if isinstance(value, list) else [value]
        if isinstance(value, dict):
            values = [json.dumps(value, default=str)]
        argv += [f"--{name}", *([] if value is True else map(str, values))]
    return argv


def with_hparams(flags, **hparams):
    return flags | {"hparams": flags.get("hparams", {}) | hparams}


def start_runtime(config):
    """Until the end of the test."""
    return RUNTIMES.enter_context(Runtime.started(config))


def prepare_run(output_dir, **flags):
    config = train.parse_args(as_argv(flags | {"output_dir": output_dir}))
    return runs.prepare_run(config, start_runtime(config))


def run_train(output_dir, **flags):
    return prepare_run(output_dir, **flags).execute()


class Killed(BaseException):
    pass


def run_until_write(count, monkeypatch, folder, flags):
    """Stop just before the nth file reaches the disk. False if the run ends first."""
    writes = iter(range(count))

    def sync_or_die(descriptor):
        if next(writes, None) is None:
            raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync_or_die)
        try:
            run_train(folder, **flags)
        except Killed:
            return True
    return False


def refusal(output_dir, **flags):
    return command_refusal(train, **flags, output_dir=output_dir)


def command_refusal(command, **flags):
    """The one line with which the command exits."""
    with pytest.raises(SystemExit) as stopped:
        common.run_command(lambda: command.main(as_argv(flags)))
    assert stopped.value.code.startswith("error: ")
    assert "\n" not in stopped.value.code
    return stopped.value.code


def start_train(output_dir, **flags):
    """`train` in a process of its own, on the CPU and with this process's thread count."""
    argv = [sys.executable, "-m", train.__name__, *as_argv(flags | {"output_dir": output_dir})]
    return processes.start(argv, OMP_NUM_THREADS=torch.get_num_threads())


def read_records(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


def computed_records(folder):
    """Without timings, memory and the settings, which name folders."""
    ignored = {"step_time", "mem_gb", "args", "hparams"}
    return [{k: v for k, v in r.items() if k not in ignored} for r in read_records(folder)]


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def assert_same_models(first, second):
    for name in ("model.pkl", "model_selected.pkl"):
        assert_identical(*(torch.load(run / name)["model_dict"] for run in (first, second)))


def file_contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def wilds_config(results_path, **flags):
    small = {"architecture": "mnist_cnn", "image_size": 16, "n_epochs": 1, "batch_size": 16}
    flags = with_hparams(small | flags, cnn_width=8) | {"results_path": results_path}
    argv = as_argv({name.replace("_", "-"): value for name, value in flags.items()})
    return wilds_trainer.parse_args(argv)


def prepare_wilds(results_path, **flags):
    config = wilds_config(results_path, **flags)
    return wilds_run.prepare_run(config, start_runtime(config))


def run_wilds(results_path, **flags):
    return wilds_run.train(wilds_config(results_path, **flags))
