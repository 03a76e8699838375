import io
import os
import shutil

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torchvision import transforms

from domainbed.core.errors import UserError
from domainbed.datasets import PACS, VLCS, ImageFolder, cache, decoding
from domainbed.datasets.decoding import decode_image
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
    monkeypatch.setattr(cache, "decode_image", lambda *a: decoded.append(1) or decode_image(*a))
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
    monkeypatch.setattr(cache, "decode_image", lambda *a: decoded.append(1) or decode_image(*a))
    assert np.array_equal(whole, [domain.images for domain in load(tree)])
    assert len(decoded) == 3 * 6


def test_unreadable_images_are_listed(tree):
    os.truncate(tree / "east/flat/1.png", 200)
    (tree / "east/tall/2.png").write_text("not a picture")
    with pytest.raises(UserError, match=r"2 image.*flat/1.png.*truncated.*tall/2.png"):
        load(tree)


def saved(image, kind="PNG", **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "value"),
    [
        (saved(Image.new("L", (5, 9), 100)), 100),
        (saved(Image.new("L", (5, 9), 100).convert("P")), 100),
        (saved(Image.new("I;16", (5, 9), 100 * 257)), 100),
        (saved(Image.new("CMYK", (5, 9), (155, 155, 155, 0)), "TIFF"), 100),
        (saved(Image.new("RGBA", (5, 9), (100, 100, 100, 255))), 100),
        (saved(Image.new("RGBA", (5, 9), (0, 0, 0, 0))), 255),
    ],
    ids=["grey", "palette", "16-bit", "cmyk", "opaque", "transparent"],
)
def test_every_kind_of_pixel_reads_as_it_looks(content, value):
    assert np.array_equal(decode_image(content, 4), np.full((4, 4, 3), value))


def test_exif_rotation_is_applied():
    upright = Image.effect_noise((8, 8), 50).convert("RGB")
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(decode_image(saved(upright.rotate(90), exif=exif), 8), upright)


def test_an_image_past_the_limit_is_refused_by_name(tree, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_PIXELS", 399)
    with pytest.raises(UserError, match=r"0.png \(it has more than 399 pixels"):
        load(tree)


def test_benchmarks_report_other_counts_and_refuse_folders_in_another_order(tmp_path, capsys):
    make_image_tree(tmp_path / "PACS", ["art_painting", "cartoon", "photo", "sketch"], 1)
    assert PACS(tmp_path, [0], {}).input_shape == (3, 224, 224)
    assert "the published one (2048, 2344, 1670, 3929)" in capsys.readouterr().out
    make_image_tree(tmp_path / "VLCS", ["CALTECH", "LABELME", "PASCAL", "SUN"], 1)
    with pytest.raises(UserError, match="starting with C, L, S, V"):
        VLCS(tmp_path, [0], {})
