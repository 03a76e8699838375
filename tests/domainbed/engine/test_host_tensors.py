"""No built-in step touches the host, which a CUDA graph could not capture."""

import pytest
import torch
import torch.nn.functional as F

from domainbed.algorithms.scheduled import Scheduled
from domainbed.core.catalog import SEGMENTERS
from domainbed.runs.munit.run import MunitRun
from domainbed.runs.munit.training import MunitTraining
from domainbed.translators import KINDS
from mbdg_wilds.stand_in import write_camelyon17
from munit import load_config
from tests.helpers import CLASSIFIERS, prepare_run, prepare_wilds, with_hparams
from tests.host_tensors import assert_no_host_tensors, no_host_tensors
from tests.toy_task import ToyTask

FOR_SCANS = [name for name, kind in KINDS.items() if not kind.NEEDS_PIXELS]
FOR_IMAGES = [name for name, kind in KINDS.items() if name not in FOR_SCANS or name == "affine"]


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: F.affine_grid(x, [1, 1, 1, 4, 4], align_corners=False),  # inside its C++
        lambda x: x + torch.tensor([1.0], device=x.device),
        lambda x: x[:, [0, 2]],
        lambda x: x * torch.rand(()),
        lambda x: x.sum().item(),
    ],
)
def test_the_check_finds_a_fault(fault):
    with pytest.raises(AssertionError, match=r"host|waits"), no_host_tensors():
        fault(torch.empty(1, 3, 4, device="meta"))


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_each_classifier_in_each_phase(name):
    task = ToyTask(name)
    assert_no_host_tensors(task, [0, 7] if isinstance(task.algorithm, Scheduled) else [0])


@pytest.mark.parametrize("translator", [*FOR_IMAGES, ["colour", "affine"]], ids=str)
def test_each_translator(on_tree, tmp_path, translator):
    flags = with_hparams(on_tree, translator=translator)
    if isinstance(translator, list):  # and all else that may happen to a batch
        flags["hparams"] |= {"translated_fraction": 0.5}
    else:
        flags["hparams"] |= {"data_augmentation": False, "backbone": "mlp"}
    if translator != "munit":
        del flags["hparams"]["mbdg_config_path"]
    run = prepare_run(tmp_path / "run", **flags).start()
    assert run.is_capturable
    assert_no_host_tensors(run, [0])


def test_munits_own_training(on_tree, tiny_config, tmp_path):
    run = prepare_run(tmp_path / "run", **on_tree)
    config = MunitTraining(run.data, load_config(tiny_config)).config
    assert_no_host_tensors(MunitRun(run.data, config, run.runtime, seed=0), [0])


@pytest.mark.parametrize("patch", [[16, 16], [16, 16, 8]], ids=["2-D", "3-D"])
@pytest.mark.parametrize("name", SEGMENTERS)
def test_each_segmenter(on_scans, tmp_path, name, patch):
    own = {"translator": [*FOR_SCANS]} if name == "MBDG_UNet" else {}
    flags = with_hparams(on_scans, patch_size=patch, **own) | {"algorithm": name}
    assert_no_host_tensors(prepare_run(tmp_path / "run", **flags).start(), [0])


@pytest.mark.parametrize("flags", [{"stain_jitter": 0.1, "lr_decay": 0.9}, {"train_alg": "CORAL"}])
def test_the_wilds_trainer(tmp_path, flags):
    write_camelyon17(tmp_path / "data", patches=250)
    flags = flags | {"dataset": "camelyon17", "data_root": tmp_path / "data"}
    assert_no_host_tensors(prepare_wilds(tmp_path / "run", **flags).start(), [0])
