"""A folder answers for its own command, and for no other."""

import json
from typing import ClassVar

import pytest
import torch

import domainbed
import mbdg_wilds
from domainbed import UserError
from domainbed.algorithms import ERM
from domainbed.translators.colour import Colour
from tests.helpers import file_contents, prepare_run, prepare_wilds, with_hparams

TINY = {"image_size": 16, "cnn_width": 8, "batch_size": 4}
STAND_IN = {"dataset": "camelyon17", "stand_in": True}


@pytest.fixture
def flags(tree, tmp_path):
    place = {"data_dir": tree, "output_dir": tmp_path / "run"}
    return {"dataset": "ImageFolder", "steps": 1, "hparams": TINY, **place}


class Logging(ERM):
    losses: ClassVar = []

    def update(self, minibatches, unlabeled=None):
        Logging.losses.append(terms := super().update(minibatches, unlabeled))
        return terms


def test_code_that_keeps_notes_is_the_same_at_the_second_call(flags):
    calls = []

    def counting(images):
        calls.append(len(images))
        return images.flip(1)

    flags = with_hparams(flags, translator=counting, translated_fraction=0.5)
    first = domainbed.train(**flags, algorithm=Logging)
    assert calls
    assert Logging.losses
    assert domainbed.train(**flags, algorithm=Logging) == first


def test_other_groups_in_the_manifest_make_another_run(flags, tree):
    def train(group_of):
        paths = sorted(path.relative_to(tree) for path in tree.rglob("*.png"))
        rows = [f"{p},{p.parts[1]},{p.parts[0]},{p.parts[0]}{group_of(p)}\n" for p in paths]
        (manifest := tree / "list.csv").write_text("path,label,domain,patient\n" + "".join(rows))
        return domainbed.train(**flags | {"dataset": "Manifest", "data_dir": manifest})

    first = train(lambda path: path.stem)
    assert train(lambda path: f"renamed {path.stem}") == first
    with pytest.raises(UserError, match="splits_fingerprint"):
        train(lambda path: int(path.stem) // 2)


def test_swad_false_is_the_same_as_no_swad(flags):
    assert domainbed.train(**with_hparams(flags, swad=False)) == domainbed.train(**flags)


def test_train_refuses_the_folder_of_a_wilds_run(flags):
    folder = prepare_wilds(flags["output_dir"], **STAND_IN).folder
    with folder.claimed():
        folder.mark_done({})
    before = file_contents(folder.path)
    with pytest.raises(UserError, match="dataset is 'camelyon17' there"):
        domainbed.train(**flags)
    assert file_contents(folder.path) == before


def test_loading_a_model_draws_no_random_numbers(flags):
    domainbed.train(**flags)
    before = torch.get_rng_state()
    domainbed.load(flags["output_dir"])
    assert torch.equal(torch.get_rng_state(), before)


def test_a_run_without_a_fingerprint_of_its_splits_is_accepted(flags):
    first = domainbed.train(**flags)
    identity = json.loads((path := flags["output_dir"] / "run.json").read_text())
    del identity["splits_fingerprint"]
    path.write_text(json.dumps(identity))
    assert prepare_run(**flags).execute() == first


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"config": {"steps": 1}}, "expected the path of a YAML file"),
        ({"output_dir": "~runs-of-nobody/a"}, "there is no home folder"),
        ({"data_dir": "a\0b"}, "null character"),
        ({"algorithm": "MBDG", "hparams": TINY | {"translator": Colour()}}, "as its class"),
        ({"algorithm": "MBDG", "hparams": TINY | {"translator": "gin"}}, "gin is for scans"),
    ],
)
def test_bad_values_get_one_line(flags, more, cause):
    with pytest.raises(UserError, match=cause):
        domainbed.train(**flags | more)


@pytest.mark.parametrize(
    ("hparams", "cause"),
    [
        ({"no_such_setting": 1}, "unknown hyperparameter"),
        ({"freeze_backbone": True}, "--stain-jitter cannot act on a frozen backbone"),
    ],
)
def test_wilds_refuses_settings_that_would_do_nothing(tmp_path, hparams, cause):
    with pytest.raises(UserError, match=cause):
        mbdg_wilds.train(**STAND_IN, stain_jitter=0.1, hparams=hparams, output_dir=tmp_path)


def test_stain_jitter_takes_stain_white(tmp_path):
    run = prepare_wilds(tmp_path / "run", **STAND_IN, stain_jitter=True, hparams={"stain_white": 1})
    assert run.augmentation().settings == {"stain_strength": 0.1, "stain_white": 1}
