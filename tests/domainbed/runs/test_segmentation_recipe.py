"""Planning from the sources, translators, self-training and presets, on synthetic scans."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import torch

from domainbed.datasets.scans.organ_names import side
from domainbed.engine.steps import Stepper
from domainbed.translators import Translator
from tests.emulated_graphs import emulate_graphs
from tests.helpers import (
    assert_same_models,
    prepare_run,
    refusal,
    run_train,
    with_hparams,
)
from tests.scans import make_scan_tree


def edit_all(folder, change):
    for path in folder.iterdir():
        image = sitk.ReadImage(path)
        changed = sitk.GetImageFromArray(change(sitk.GetArrayFromImage(image)))
        changed.CopyInformation(image)
        sitk.WriteImage(changed, path)


def plan(folder, flags, **hparams):
    return prepare_run(folder / "run", **with_hparams(flags, **hparams)).hparams


def test_the_normalisation_follows_from_the_sources_alone(on_scans, scans, tmp_path):
    edit_all(scans / "cbct/images", lambda voxels: voxels + 1000)
    assert plan(tmp_path, on_scans)["normalisation"] == "ct"
    edit_all(scans / "ct/images", lambda voxels: voxels + 1000)
    assert plan(tmp_path, on_scans)["normalisation"] == "local_rank"
    assert plan(tmp_path, on_scans, normalisation="zscore")["normalisation"] == "zscore"

    pictures = make_scan_tree(tmp_path / "pictures", ".mha", shape=(16, 16))
    edit_all(pictures / "ct/images", lambda voxels: voxels + 1000)
    assert plan(tmp_path, on_scans | {"data_dir": pictures})["normalisation"] == "rank"


def test_an_organ_that_is_in_pieces_in_the_sources_keeps_its_islands(on_scans, scans, tmp_path):
    def cut_the_second_organ(mask):
        mask[4][mask[4] == 2] = 0
        return mask

    edit_all(scans / "ct/labels", cut_the_second_organ)
    run = prepare_run(tmp_path / "run", **with_hparams(on_scans, organs=["whole", "cut"])).start()
    assert run.hparams["one_piece_organs"] == ["whole"]
    probabilities = torch.eye(3)[:, [1, 1, 0, 1, 2, 2, 0, 2]].view(3, 1, 1, 8)
    assert run.segmenter.cleaned(probabilities).ravel().tolist() == [1, 1, 0, 0, 2, 2, 0, 2]


@pytest.mark.parametrize(
    ("name", "columns", "is_mirrored"),
    [("gland", np.s_[5:11], True), ("gland", np.s_[1:6], False), ("Lung_L", np.s_[5:11], False)],
)
def test_organs_with_sides_are_never_mirrored(
    on_scans, scans, tmp_path, name, columns, is_mirrored
):
    mask = np.zeros((8, 16, 16), np.uint8)
    mask[2:6, 4:10, columns] = 1
    for domain in ("ct", "cbct"):
        edit_all(scans / domain / "labels", lambda _: mask)
    run = prepare_run(tmp_path / "run", **with_hparams(on_scans, organs=[name])).start()
    assert run.segmenter.can_mirror == is_mirrored


def test_names_of_sides():
    assert all(map(side, ["left lung", "Parotid_R", "KidneyL", "LFemur", "FEMUR RT"]))
    assert not any(map(side, ["rectum", "LIVER", "Bladder", "bright", "Heart"]))


def test_an_organ_that_a_case_lacks_may_be_anywhere_in_its_background(on_scans, tmp_path):
    run = prepare_run(tmp_path / "run", **on_scans).start()
    for case in run.batches.sources[0]:
        case.known[1] = False
    ((_, possible),), _ = run.prepare(*run.fetch(0))
    assert possible[:, 2][possible[:, 0]].all()
    assert not possible[:, 1][possible[:, 0]].any()


class Mirror(Translator):
    SPATIAL_DIMS, NEEDS_PIXELS = (3,), False

    def forward(self, images, draws):
        return images.flip(-1)

    warp = forward


def test_a_mask_follows_a_translator_that_moves_voxels(on_scans, tmp_path):
    def first_batch(**hparams):
        still = {"affine_augmentation": False, "intensity_augmentation": False}
        run = prepare_run(tmp_path / "run", **with_hparams(on_scans, **still, **hparams)).start()
        return run.prepare(*run.fetch(0))[0][0]

    moved = first_batch(translated_fraction=1, translator=f"{__name__}:Mirror")
    for before, after in zip(first_batch(), moved, strict=True):
        assert torch.equal(before.flip(-1), after)


def test_mbdg_trains_in_two_dimensions_and_uses_no_target_image(on_scans, scans, tmp_path):
    flags = with_hparams(on_scans, spatial_dims=2) | {"algorithm": "MBDG_UNet"}
    summary = run_train(tmp_path / "one", **flags)
    assert summary["setting"].startswith("source only")
    assert (tmp_path / "one/translations.png").exists()
    edit_all(scans / "cbct/images", np.negative)
    run_train(tmp_path / "other", **flags)
    assert_same_models(tmp_path / "one", tmp_path / "other")


def test_self_training_adds_the_most_confident_targets_in_the_second_half(on_scans, tmp_path):
    flags = with_hparams(on_scans, self_training=True) | {"algorithm": "UNet", "steps": 12}
    run = prepare_run(tmp_path / "run", **flags).start()
    assert [len(run.prepare(*run.fetch(step))[0]) for step in (0, 5, 6, 7)] == [1, 1, 2, 2]
    training = run.self_training
    everyone = sorted(training._label(case).confidence for case in training._unlabelled)
    assert [case.confidence for case in training.cases_at(7)] == everyone[:1:-1]


@pytest.mark.parametrize("algorithm", ["UNet", "DANN_UNet"])
def test_self_training_reads_no_target_label_and_resumes_to_the_same_bits(
    on_scans, scans, tmp_path, capsys, algorithm
):
    flags = with_hparams(on_scans, self_training=True, lr=0.1)
    flags |= {"algorithm": algorithm, "steps": 12, "checkpoint_freq": 6}
    summary = run_train(tmp_path / "whole", **flags)
    assert (summary["transductive"], summary["selection"]) == (True, "last step")

    shutil.rmtree(scans / "cbct/labels")
    stopped = prepare_run(tmp_path / "run", **flags)
    stopped.after_step = iter(range(9)).__next__
    with pytest.raises(StopIteration):
        stopped.execute()
    run_train(tmp_path / "run", **flags)
    assert "Resuming after step 6" in capsys.readouterr().out
    assert_same_models(tmp_path / "whole", tmp_path / "run")


def test_captured_steps_follow_self_training_into_its_second_half(on_scans, tmp_path, monkeypatch):
    flags = with_hparams(on_scans, self_training=True, translated_fraction=0.5) | {"steps": 12}

    def losses():
        take_step = Stepper(prepare_run(tmp_path / "run", **flags).start())
        return [float(take_step(step)["loss"]) for step in range(12)], take_step.path()["fallbacks"]

    plain, graphs = losses(), emulate_graphs(monkeypatch)
    assert losses() == plain
    assert len(graphs) == 2


def test_the_papers_settings_give_way_to_the_users(on_scans, tmp_path):
    hparams = plan(tmp_path, on_scans, preset="brion", patch_size=[16, 16, 8], lz=3)
    assert (hparams["unet_norm"], hparams["lr"], hparams["one_piece_organs"]) == ("none", 1e-4, [])
    assert (hparams["unet_levels"], hparams["lz"]) == (2, 3)


@pytest.mark.parametrize(
    ("hparams", "cause"),
    [
        ({"normalisation": "rank", "intensity_window": [0, 1]}, "not both"),
        ({"normalisation": ["rank", "ct"]}, "the scans have 1"),
        ({"normalisation": "histogram"}, "local_rank, rank, ct or zscore"),
        ({"one_piece_organs": ["liver"]}, "unknown organ 'liver'"),
        ({"translated_fraction": 0.5, "translator": "stain"}, "cannot take this dataset's inputs"),
        ({"translated_fraction": 0.5, "translator": "munit"}, "cannot take this dataset's inputs"),
    ],
)
def test_bad_settings(on_scans, tmp_path, hparams, cause):
    assert cause in refusal(tmp_path / "run", **with_hparams(on_scans, **hparams))
