"""How much memory a step takes, and what happens when there is too little."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map_only

from domainbed.algorithms import Algorithm, get_algorithm_class, model_based
from domainbed.core.catalog import MODEL_BASED
from domainbed.core.errors import UserError
from domainbed.engine.device import CPU
from domainbed.engine.memory import require_room
from domainbed.engine.runtime import Runtime
from domainbed.engine.steps import Stepper
from domainbed.engine.store import ImageStore
from domainbed.hparams_registry import default_hparams
from domainbed.runs.munit.run import MunitRun
from domainbed.runs.munit.training import MunitTraining
from domainbed.translators.munit_paths import config_path
from munit import load_config, translator
from munit.translator import GeneratorPair
from tests.helpers import assert_identical, prepare_run, with_hparams
from tests.live_bytes import LiveBytes
from tests.run_commands import default_dtype
from tests.toy_task import ToyTask, take_steps

GIB = 2**30
# What a card leaves to tensors: its context and cuDNN's workspaces take the rest.
ROOM = {torch.float32: (16 - 3) * GIB, torch.bfloat16: (8 - 2) * GIB}


def peak_of_a_default_pacs_step(name, dtype):
    """Autocast does not act on the meta device, so the networks are cast whole.

    The half of the weights, gradients and moments that this leaves out is added back.
    """
    hparams = default_hparams(name, "PACS") | {"pretrained": False}
    with torch.device("meta"), default_dtype(dtype):
        algorithm = get_algorithm_class(name)((3, 224, 224), 7, 3, hparams)
        munit = GeneratorPair(3, load_config(config_path("224px"))).translator("imagenet")
        batch = torch.empty(hparams["batch_size"], 3, 224, 224), torch.empty(32, dtype=torch.int64)
    algorithm.featurizer.freeze_bn = True  # as with its pretrained weights
    algorithm.train().keep_terms_on_device = True
    if name in MODEL_BASED:
        algorithm.use_translator(munit.at_same_size)
    algorithm.optimizer.step = Mock()
    with LiveBytes() as live, default_dtype(dtype):
        algorithm.update([batch] * 3)
    count = sum(weights.numel() for weights in algorithm.parameters())
    return live.peak + count * (4 * 4 - 2 * dtype.itemsize)


@pytest.mark.parametrize("dtype", ROOM, ids=str)
@pytest.mark.parametrize("name", ["ERM", *MODEL_BASED])
def test_default_steps_on_pacs_fit_16_gb_in_float32_and_8_gb_in_bf16(name, dtype):
    peak = peak_of_a_default_pacs_step(name, dtype)
    print(f"{name}, {dtype}: {peak / GIB:.1f} GiB")
    assert ROOM[dtype] / 2 < peak < ROOM[dtype]


@pytest.mark.parametrize(
    "hparams",
    [
        {},
        {"mbdg_num_translations": 2},  # 8 images in parts of 3, 3 and 2
        {"backbone": "wide_resnet"},
        {"backbone": "mlp", "mlp_dropout": 0.5},
    ],
    ids=["plain", "uneven", "batch norm", "dropout"],
)
@pytest.mark.parametrize("name", MODEL_BASED)
@default_dtype(torch.float64)
def test_a_step_in_pieces_is_the_same_step(monkeypatch, name, hparams):
    whole, in_pieces = (ToyTask(name, **hparams, optimizer="sgd", lr=0.1) for _ in range(2))
    expected = take_steps(Stepper(whole), range(2))
    monkeypatch.setattr(model_based, "_PIXELS_AT_ONCE", 0)
    for ours, plain in zip(take_steps(Stepper(in_pieces), range(2)), expected, strict=True):
        assert ours == pytest.approx(plain, abs=1e-9)
    torch.testing.assert_close(in_pieces.algorithm.state_dict(), whole.algorithm.state_dict())


def test_a_translation_in_parts_is_the_same_translation(monkeypatch, tiny_config):
    munit = GeneratorPair(3, load_config(tiny_config)).translator("imagenet")
    images, styles = torch.rand(5, 3, 16, 16), torch.randn(5, munit.style_dim)
    whole = munit(images, styles)
    monkeypatch.setattr(translator, "_PIXELS_AT_ONCE", 2 * 16**2)
    torch.testing.assert_close(munit(images, styles), whole)


@pytest.fixture
def small_gpu(monkeypatch):
    """A runtime on the CPU that reports 1 of 8 GiB free, and a step's peak of 0.5 GiB."""
    monkeypatch.setattr(Runtime, "on_gpu", True)
    monkeypatch.setattr(Runtime, "autocast_dtype", None)
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", Mock())
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda: GIB // 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (GIB, 8 * GIB))
    return Runtime(CPU)


def too_large_above(count):
    def check(network, inputs):
        if len(inputs[0]) > count:
            raise torch.OutOfMemoryError("CUDA out of memory")

    return check


def limited_to(count, name):
    """An algorithm that runs out of memory on a larger batch."""
    algorithm = ToyTask(name, backbone="mlp", mlp_dropout=0.5).algorithm
    algorithm.featurizer.register_forward_pre_hook(too_large_above(count))
    return algorithm


def test_a_step_that_cannot_fit_names_the_setting_to_lower(small_gpu):
    with pytest.raises(UserError, match=r"1.0 of 8.0 GiB are free\); lower batch_size"):
        require_room(limited_to(3, "MBDG"), small_gpu, (3, 8, 8), [4, 4])


@pytest.mark.parametrize(("limit", "is_short"), [(8, False), (4, True)])
def test_the_check_changes_nothing_but_how_a_step_is_cut(small_gpu, limit, is_short):
    algorithm, untouched = limited_to(limit, "MBDG"), limited_to(limit, "MBDG")
    generator = torch.get_rng_state()
    require_room(algorithm, small_gpu, (3, 8, 8), [4, 4])
    assert algorithm.is_short_of_memory == is_short
    assert_identical(algorithm.state_dict(), untouched.state_dict())
    assert torch.get_rng_state().equal(generator)


def test_images_go_to_the_gpu_only_if_the_step_leaves_room(small_gpu, monkeypatch):
    images = np.broadcast_to(np.uint8(0), (GIB // 4 // 64, 8, 8, 1))
    monkeypatch.setattr(ImageStore, "move_to_device", move := Mock())
    ImageStore({0: images}, small_gpu, batch_size=1)
    assert move.call_count == 1
    require_room(limited_to(8, "ERM"), small_gpu, (3, 8, 8), [4, 4])
    ImageStore({0: images}, small_gpu, batch_size=1)
    assert move.call_count == 1


def test_a_run_that_cannot_fit_stops_before_its_translator_trains(on_tree, tmp_path, request):
    run = prepare_run(tmp_path / "run", **on_tree)
    request.getfixturevalue("small_gpu")
    run.algorithm.featurizer.register_forward_pre_hook(too_large_above(0))
    with pytest.raises(UserError, match="lower batch_size"):
        run.execute()
    assert not list(tmp_path.rglob("attempt-*"))


def test_the_trial_steps_have_the_shapes_of_the_real_ones(
    on_tree, tiny_config, tmp_path, monkeypatch, request
):
    flags = with_hparams(on_tree, translator="colour")
    del flags["hparams"]["mbdg_config_path"]
    run, unstarted = (prepare_run(tmp_path / "run", **flags) for _ in range(2))
    config = MunitTraining(run.data, load_config(tiny_config)).config
    munit, shapes, update = MunitRun(run.data, config, run.runtime, 0), [], Algorithm.update

    def noting_shapes(algorithm, *batches):
        terms = update(algorithm, *batches)
        shapes.append(tree_map_only(torch.Tensor, lambda x: list(x.shape), batches))
        return terms

    monkeypatch.setattr(Algorithm, "update", noting_shapes)
    for task in (run.start(), munit):
        Stepper(task)(0)
    request.getfixturevalue("small_gpu")
    for task in (unstarted, munit):
        task._require_room()
    assert shapes[2:] == [shapes[0], shapes[0], shapes[1], shapes[1]]
