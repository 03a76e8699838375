import os

import pytest
from PIL import Image

from domainbed.core.errors import UserError
from domainbed.datasets import ImageFolder, Manifest
from domainbed.scripts import sweep
from tests.helpers import run_train

SMALL = {"image_size": 16}


@pytest.fixture
def text(tree):
    rows = [file.relative_to(tree) for file in sorted(tree.glob("*/*/*"))]
    return "path,label,domain\n" + "".join(f"{p},{p.parts[1]},{p.parts[0]}\n" for p in rows)


def load(tree, content):
    (tree / "list.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Manifest(tree / "list.csv", [0], SMALL)


def each_line(change):
    return lambda text: "\n".join(map(change, text.splitlines()))


SAVED = {
    "clean": str,
    "semicolons": lambda text: "sep=;\n" + text.replace(",", ";"),
    "tabs in UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "a byte-order mark and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": lambda text: text.replace("\n", "\r"),
    "header case": lambda text: text.replace("path,label,domain", " Path , LABEL,Domain"),
    "blank rows": lambda text: text.replace("\n", "\n,,\n\n"),
    "a title": lambda text: "Our images, 2026;;\n\n" + text,
    "Windows paths": lambda text: text.replace("/", "\\").replace("\ne", "\n.\\e"),
    "quotes": each_line(lambda line: ", ".join(f'"{cell}"' for cell in line.split(","))),
    "other columns": each_line(lambda line: ",".join(["x", *line.split(",")[::-1], ""])),
    "sorted the other way": lambda text: "\n".join([text[:17], *text.splitlines()[:0:-1]]),
    "two files joined": lambda text: text.replace(
        "north/flat/0", "path,label,domain\nnorth/flat/0"
    ),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=list(SAVED))
def test_however_it_is_saved_it_equals_the_folders(tree, text, save):
    manifest, folders = load(tree, save(text)), ImageFolder(tree, [0], SMALL)
    assert manifest.fingerprint() == folders.fingerprint()
    assert (manifest.domain_names, manifest.class_names) == (
        ["east", "north", "west"],
        ["flat", "tall"],
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("label", "class", "no header with the columns path, label and domain"),
        ("domain\n", "domain,label\n", "two columns called label"),
        ("east/flat/1.png,flat", "east/flat/1.png,", "line 3 has no label"),
        ("east/flat/1.png", "east/flat/1,5.png", "line 3 has more cells"),
        ("east/flat/1.png", "east/flat/0.png", "lines 2 and 3 both list east/flat/0.png"),
        ("east/flat/1.png,flat", "east/flat/1.png,Flat", "are 'Flat' and 'flat' the same"),
        ("east/flat/1.png", "east/flat/99.png", "east/flat/99.png"),
        ("domain\n", "domain\nx,1,east\ny,1.0,east\n", "are '1' and '1.0' the same"),
        ("flat,east\n", "flat\0,east\n", "line 2 has a control character"),
        ("west\n", "wést\n", "save it as CSV UTF-8"),
    ],
)
def test_an_ambiguous_file_names_the_cause(tree, text, old, new, cause):
    with pytest.raises((UserError, FileNotFoundError), match=cause):
        load(tree, text.replace(old, new).encode("cp1252"))


def test_swapping_the_labels_of_files_that_look_alike_renews_the_cache(tmp_path, monkeypatch):
    for name, shade in zip("abcd", (0, 50, 100, 150), strict=True):
        (tmp_path / name).mkdir()
        Image.new("L", (16, 16), shade).save(tmp_path / name / "1.bmp")
    status, stat = os.stat(tmp_path / "a/1.bmp"), os.stat
    monkeypatch.setattr(
        os, "stat", lambda f, **o: status if f"{f}".endswith("bmp") else stat(f, **o)
    )
    for labels, first_shade in (("xy", 0), ("yx", 50)):
        rows = f"a/1.bmp,{labels[0]},p\nb/1.bmp,{labels[1]},p\nc/1.bmp,x,q\nd/1.bmp,y,q"
        assert load(tmp_path, f"path,label,domain\n{rows}")[0].images[0].max() == first_shade


def test_it_trains_and_sweeps(tree, text, tmp_path, capsys):
    load(tree, text)
    flags = {"dataset": "manifest", "data_dir": tree / "list.csv", "test_envs": "west", "steps": 1}
    assert list(run_train(tmp_path / "run", **flags, hparams=SMALL)["test"]) == ["west"]
    argv = (
        "launch --datasets Manifest --algorithms ERM --command_launcher dummy --skip_confirmation"
    )
    sweep.main([*argv.split(), "--data_dir", f"{tree}/list.csv", "--output_dir", f"{tmp_path}/s"])
    assert "360 jobs" in capsys.readouterr().out
