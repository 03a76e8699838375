import os
import shutil

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image, ImageFile
from torchvision import transforms

from domainbed.core.errors import UserError
from domainbed.datasets import PACS, VLCS, ImageFolder, decoding
from domainbed.datasets.augmentation import DRAWS_PER_IMAGE, augment
from domainbed.datasets.decoding import decode_image
from domainbed.datasets.pictures import room
from tests.helpers import make_image_tree


def load(root):
    return ImageFolder(root, [0], {"image_size": 16})


def test_order_labels_and_pixels_are_domainbeds(tree):
    (tree / "east/tall/more").mkdir()
    for name in ("10.png", "more/0.png", "Z.PNG"):
        Image.effect_noise((30, 20), 50).save(tree / "east/tall" / name)
    plain = transforms.Compose(
        [
            transforms.Resize((16, 16)),
            transforms.ToTensor(),
            transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )
    theirs = torchvision.datasets.ImageFolder(tree / "east", plain)
    torch.testing.assert_close(list(load(tree)[0]), list(theirs))


def test_a_class_missing_from_one_domain_shifts_no_label(tree, capsys):
    shutil.rmtree(tree / "north/flat")
    dataset = load(tree)
    assert dataset.class_names == ["flat", "tall"]
    assert set(dataset[1].labels) == {1}
    assert "north has no images of flat" in capsys.readouterr().out


def test_clutter_and_moving_the_tree_change_nothing(tree, tmp_path):
    clean = load(tree).fingerprint()
    for name in (".DS_Store", "east/flat/._0.png", "east/flat/Thumbs.db", "east/.git/a/0.png"):
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_bytes(b"clutter")
    assert load(tree.rename(tmp_path / "moved")).fingerprint() == clean


def test_images_are_decoded_once_and_again_after_any_change(tree, tmp_path, monkeypatch):
    decoded = []
    monkeypatch.setattr(decoding, "decode_image", lambda *a: decoded.append(1) or decode_image(*a))
    first = load(tree).fingerprint()
    assert load(tree).fingerprint() == first
    assert len(decoded) == 48

    Image.new("RGB", (20, 20), "white").save(tree / "east/flat/0.png")
    assert (load(tree)[0].images[0] == 255).all()
    (tree / "east/flat/0.png").unlink()
    assert len(load(tree)[0]) == 15
    caches = list(tmp_path.glob("cache/**/*.pixels"))
    assert len(caches) == 3

    whole = [np.array(domain.images) for domain in load(tree)]
    os.truncate(caches[0], 10)
    assert all(map(np.array_equal, whole, (domain.images for domain in load(tree))))


def test_decoding_resumes_where_it_stopped(tree, tmp_path, monkeypatch):
    whole = [np.array(domain.images) for domain in load(tree)]
    for path in tmp_path.glob("cache/**/*.pixels"):
        os.truncate(path, 10 * 16 * 16 * 3 + 100)
    decoded = []
    monkeypatch.setattr(decoding, "decode_image", lambda *a: decoded.append(1) or decode_image(*a))
    assert np.array_equal(whole, [domain.images for domain in load(tree)])
    assert len(decoded) == 3 * 6


def test_unreadable_images_are_listed(tree):
    os.truncate(tree / "east/flat/1.png", 200)
    (tree / "east/tall/2.png").write_text("not a picture")
    with pytest.raises(UserError, match=r"2 image.*flat/1.png.*truncated.*tall/2.png"):
        load(tree)


def test_an_image_past_the_limit_is_refused_by_name(tree, monkeypatch):
    monkeypatch.setattr(room, "MAX_PIXELS", 399)
    with pytest.raises(UserError, match=r"0.png \(it has more than 399 pixels"):
        load(tree)


def test_benchmarks_report_other_counts_and_refuse_folders_in_another_order(tmp_path, capsys):
    make_image_tree(tmp_path / "PACS", ["art_painting", "cartoon", "photo", "sketch"], 1)
    assert PACS(tmp_path, [0], {}).input_shape == (3, 224, 224)
    assert "the published one (2048, 2344, 1670, 3929)" in capsys.readouterr().out
    make_image_tree(tmp_path / "VLCS", ["CALTECH", "LABELME", "PASCAL", "SUN"], 1)
    with pytest.raises(UserError, match="starting with C, L, S, V"):
        VLCS(tmp_path, [0], {})


def test_a_benchmark_reads_a_truncated_jpeg_as_domainbed_does(tmp_path, monkeypatch):
    root = make_image_tree(tmp_path / "VLCS", ["Caltech101", "LabelMe", "SUN09", "VOC2007"], 1)
    Image.effect_noise((64, 64), 50).convert("RGB").save(cut := root / "LabelMe/tall/cut.jpg")
    os.truncate(cut, cut.stat().st_size // 2)
    with pytest.raises(UserError, match=r"cut.jpg.*truncated"):
        load(root)
    ours = VLCS(tmp_path, [0], {"image_size": 64})[1].images[-1]
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert np.array_equal(ours, Image.open(cut))


def test_no_picture_is_skipped_for_its_name(tree):
    picture = Image.new("RGB", (20, 20), "red")
    for name, kind in {"a.jfif": "JPEG", "b.avif": "AVIF", "c": "PNG", "d.btf": "TIFF"}.items():
        picture.save(tree / "east/flat" / name, kind)
    (tree / "east/flat/notes.txt").write_text("BMI and other notes")
    assert len(load(tree)[0]) == 20
    for name in ("e.HEIC", "f.nef"):
        picture.save(tree / "east/flat" / name, "TIFF")
    with pytest.raises(UserError, match=r"2 image.*e.HEIC.*save it as PNG"):
        load(tree)


def test_links_to_parents_add_nothing(tree):
    clean = load(tree).fingerprint()
    for link, target in {
        "east/flat/up": "..",
        "east/tall/top": "../../..",
        "west/self": ".",
    }.items():
        (tree / link).symlink_to(target)
    (tree / "again").symlink_to(".")
    assert load(tree).fingerprint() == clean


@pytest.mark.parametrize("target", ["../tall", "../../west", "../../west/flat"])
def test_a_link_into_another_class_or_domain_is_refused(tree, target):
    (tree / "east/flat/more").symlink_to(target)
    with pytest.raises(UserError, match=r"more.* one folder; remove the link"):
        load(tree)


def test_a_link_to_images_elsewhere_is_followed(tree, tmp_path):
    clean = load(tree).fingerprint()
    (tree / "east/flat").symlink_to((tree / "east/flat").rename(tmp_path / "store"))
    assert load(tree).fingerprint() == clean


@pytest.mark.parametrize("place", ["lost", "east/lost", "east/flat/lost"])
def test_a_link_to_a_lost_folder_is_refused(tree, place):
    (tree / place).symlink_to(tree / "unmounted")
    with pytest.raises(UserError, match="lost leads nowhere"):
        load(tree)


@pytest.mark.parametrize("place", ["stray.png", "west/stray.png"])
def test_a_picture_in_no_class_folder_is_refused(tree, place):
    for name in (place, "contact_sheet.png"):
        shutil.copy(tree / "east/flat/0.png", tree / name)
    with pytest.raises(UserError, match=r"1 image\(s\) are in no class folder: .*stray.png"):
        load(tree)


def test_a_stored_run_skips_the_pictures_that_it_skipped(tree):
    clean = load(tree).fingerprint()
    for name in ("east/stray.png", "east/flat/a.jfif", "west/tall/b.heic"):
        shutil.copy(tree / "east/flat/0.png", tree / name)
    former = {name: own.value_when_not_stored for name, own in ImageFolder.HPARAMS.items()}
    assert ImageFolder(tree, [0], former | {"image_size": 16}).fingerprint() == clean


def test_a_huge_batch_is_refused_before_any_decoding(tree):
    with pytest.raises(UserError, match="lower batch_size or image_size"):
        ImageFolder(tree, [0], {"image_size": 2048, "batch_size": 4096})


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("train/cat/0 train/dog/0 test/0", "in no class folder"),
        ("train/cat/0 train/0 val/cat/0 val/dog/0", "in no class folder"),
        ("train/0 test/0", "no images in class folders"),
        ("train/cat/0 train/dog/0 unseen/cat/0", "extra level train"),
        ("cat/0 dog/0 val/cat/0", "extra level val"),
    ],
)
def test_a_split_never_becomes_a_class(tree, files, cause):
    for file in files.split():
        (tree / "south" / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tree / "east/flat/0.png", tree / "south" / f"{file}.png")
    with pytest.raises(UserError, match=cause):
        load(tree)


@pytest.mark.parametrize("name", ["train", "train/clip", "test_positive/p1"])
def test_a_class_may_be_named_like_a_split(tree, name):
    shutil.copytree(tree / "east/flat", tree / "east" / name)
    assert load(tree).class_names == ["flat", "tall", name.split("/")[0]]


@pytest.mark.parametrize("splits", [["training_set", "test_set"], ["seg_train", "seg_test"]])
def test_longer_names_of_splits_are_known(tmp_path, splits):
    for domain in "ab":
        make_image_tree(tmp_path / "data" / domain, splits, 1)
    assert load(tmp_path / "data").class_names == ["flat", "tall"]


def test_split_folders_above_the_classes_are_pooled(tmp_path):
    for domain in "ab":
        make_image_tree(tmp_path / "data" / domain, ["Train", "val"], 2)
    dataset = load(tmp_path / "data")
    assert dataset.class_names == ["flat", "tall"]
    assert dataset[0].labels.tolist() == [0] * 4 + [1] * 4
    (tmp_path / "data/a/full").mkdir()
    with pytest.raises(UserError, match="extra level Train, val"):
        load(tmp_path / "data")


def test_split_folders_may_be_domains_but_not_above_them(tmp_path):
    assert load(make_image_tree(tmp_path / "two", ["test", "train"])).sizes() == [16, 16]
    for split in ("test", "train"):
        make_image_tree(tmp_path / "three" / split, per_class=1)
    with pytest.raises(UserError, match="test, train above its domains"):
        load(tmp_path / "three")


def test_only_benchmarks_are_mirrored_by_default(tmp_path):
    root = make_image_tree(tmp_path / "PACS", ["art_painting", "cartoon", "photo", "sketch"], 1)
    assert PACS(tmp_path, [0], {"image_size": 16}).mirrored
    assert not load(root).mirrored
    assert ImageFolder(root, [0], {"image_size": 16, "mirror": True}).mirrored


@pytest.mark.parametrize("crops", [True, False])
def test_without_mirroring_the_same_draws_do_everything_else(crops):
    pixels, draws = torch.rand(32, 3, 8, 8), torch.rand(32, DRAWS_PER_IMAGE)
    plain, mirrored = augment(pixels, draws, crops, mirrors=False), augment(pixels, draws, crops)
    same = (plain == mirrored).flatten(1).all(1)
    assert 0 < same.sum() < 32
    torch.testing.assert_close(plain[~same], mirrored[~same].flip(3))
