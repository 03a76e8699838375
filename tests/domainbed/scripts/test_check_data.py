import os
import shutil

import pytest
from PIL import Image

from domainbed.scripts import check_data
from tests.helpers import as_argv, command_refusal


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cells(text):
    return [line.split() for line in text.splitlines()]


def test_every_kind_of_trouble_in_a_tree_is_listed(tree, capsys):
    shutil.rmtree(tree / "north/flat")
    os.truncate(tree / "east/tall/3.png", 100)
    Image.open(tree / "east/flat/0.png").save(tree / "west/flat/copy.bmp")
    for name in ("east/flat/photo.heic", "east/stray.png", "east/a.txt", "east/flat/Thumbs.db"):
        (tree / name).write_text("other")
    assert "3 file(s) cannot be read" in command_refusal(check_data, data_dir=tree)
    output = capsys.readouterr().out.replace(f"{tree}/", "")
    assert cells(output)[:4] == cells("class east north west\nflat 9 0 9\ntall 8 8 8\nall 17 8 17")
    assert "the domain north has no images of flat" in output
    assert "(1):\n  east/flat/0.png = west/flat/copy.bmp\n" in output
    assert "not read (1):\n  east/a.txt\n" in output
    assert "no class folder (1):\n  east/stray.png\n" in output
    assert "east/flat/photo.heic (this format is not read" in output
    assert "east/tall/3.png (image file is truncated" in output
    assert Image.open("contact_sheet.png").width == 1100


def test_a_manifest_lists_absent_files_and_names_stay_text(tree, capsys):
    rows = ["path;label;domain", r"east\flat\0.png;$\x$;a", "gone.png;y;b"]
    (tree / "list.csv").write_text("\n".join(rows))
    command_refusal(check_data, data_dir=tree / "list.csv")
    assert "gone.png (No such file or directory)" in capsys.readouterr().out


def test_a_named_output_is_not_replaced(tree):
    assert "exists" in command_refusal(check_data, data_dir=tree, output=tree / "east/flat/0.png")


def test_scans_get_their_geometry_and_ranges(scans, capsys):
    shutil.rmtree(scans / "cbct/labels")
    shutil.copy(scans / "ct/images/case0.nii.gz", scans / "cbct/images/copy.nii.gz")
    check_data.main(as_argv({"data_dir": scans}))
    output = capsys.readouterr().out
    for row in ("scans 5 5", "masks with id 2 0 5", "size (voxels) 16 x 16 x 8 16 x 16 x 8"):
        assert row.split() in cells(output)
    assert ["spacing", "(mm)", *("2", "x", "2", "x", "3") * 2] in cells(output)
    highest = next(row for row in cells(output) if row[:1] == ["highest"])
    assert 100 < float(highest[2]) < 130
    assert "Scans that are in several domains (1)" in output

    os.truncate(scans / "ct/labels/case1.nii.gz", 60)
    command_refusal(check_data, data_dir=scans)
    assert "case1.nii.gz" in capsys.readouterr().out
