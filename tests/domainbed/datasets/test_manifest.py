import os
import unicodedata

import openpyxl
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
        ("east/flat/1.png,", 'east/flat/1.png,"', "line 3 opens a quote"),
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


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["bénin", "niño", "größe", "œil §2 ±", "Århus"])
def test_accents_survive_excels_encodings(tree, text, encoding, name):
    (tree / "list.csv").write_bytes(text.replace(",flat,", f",{name},").encode(encoding))
    assert set(Manifest.list_files(tree / "list.csv")[0].labels) == {name, "tall"}


@pytest.mark.parametrize("name", ["≥5µm", "β1", "猫", "кошка"])
def test_unicode_is_never_taken_for_a_code_page(tree, text, name):
    (tree / "list.csv").write_bytes(text.replace(",flat,", f",{name},").encode())
    assert set(Manifest.list_files(tree / "list.csv")[0].labels) == {name, "tall"}


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *[("cp1251", "кошка"), ("cp1251", "да"), ("cp932", "猫"), ("cp932", "男")],
        *[("gbk", "狗"), ("cp949", "개"), ("cp1250", "żółw"), ("mac_roman", "bénin")],
    ],
)
def test_another_code_page_is_refused(tree, text, encoding, name):
    with pytest.raises(UserError, match=r"line 2 has .* save it as CSV UTF-8"):
        load(tree, text.replace(",flat,", f",{name},").encode(encoding))


def test_a_quote_is_refused_that_swallows_names_without_a_suffix(tmp_path):
    with pytest.raises(UserError, match="line 3 opens a quote"):
        load(tmp_path, 'path,label,domain,remark\nIM1,x,a,\nIM2,y,b,"big\nIM3,x,b,\n')


def with_column(text, name, cell):
    header, *rows = text.splitlines()
    return "\n".join([f"{header},{name}", *(f"{row},{cell(k)}" for k, row in enumerate(rows))])


@pytest.mark.parametrize("remarks", [{5: '"large'}, {5: '"large', 9: 'about 5"'}])
def test_a_quote_that_swallows_rows_is_refused_with_its_line(tree, text, remarks):
    with pytest.raises(UserError, match="line 7 opens a quote"):
        load(tree, with_column(text, "remark", lambda k: remarks.get(k, "")))


def test_a_remark_may_span_lines(tree, text):
    remarked = with_column(text, "remark", lambda k: '"seen twice:\nfirst red, then blue, green"')
    assert load(tree, remarked).sizes() == [16, 16, 16]


def test_a_workbook_equals_its_text(tree, text):
    text = text.replace(",flat,", ",0,").replace(",tall,", ",1,")
    workbook = openpyxl.Workbook()
    workbook.active.append(["About these images"])
    sheet = workbook.create_sheet("Images")
    for line in ["Our images", "", *text.splitlines()]:
        sheet.append([int(cell) if cell.isdigit() else cell or None for cell in line.split(",")])
    workbook.save(tree / "list.xlsx")
    dataset = Manifest(tree / "list.xlsx", [0], SMALL)
    assert (dataset.fingerprint(), dataset.class_names) == (
        load(tree, text).fingerprint(),
        ["0", "1"],
    )
    workbook.copy_worksheet(sheet)
    workbook.save(tree / "list.xlsx")
    with pytest.raises(UserError, match="Images, Images Copy each have a table"):
        Manifest(tree / "list.xlsx", [0], SMALL)


@pytest.mark.parametrize(("on_disk", "listed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_path_is_found_however_its_accents_are_composed(tree, text, on_disk, listed):
    (tree / "east/flat/0.png").rename(tree / "east/flat" / unicodedata.normalize(on_disk, "é.png"))
    (tree / "east").rename(tree / unicodedata.normalize(on_disk, "öst"))
    text = text.replace("east/flat/0", "east/flat/é").replace("east/", "öst/")
    assert load(tree, unicodedata.normalize(listed, text)).sizes() == [16, 16, 16]


@pytest.mark.parametrize(
    "name",
    [
        "Patient ID",
        "patient_id",
        "PatientID",
        "SLIDE",
        "Case no.",
        "anon_patient_id",
        "pat_id",
        "bcr_patient_barcode",
    ],
)
def test_a_column_of_groups_is_found_however_it_is_spelt(tree, text, name):
    dataset = load(tree, with_column(text, name, lambda k: f"P{k // 4}"))
    assert dataset.members(None)[0].groups[3:5] == ["P0", "P1"]
    assert not any(dataset.members("none")[0].groups)


def test_another_column_or_a_pattern_is_used_on_request(tree, text):
    dataset = load(tree, with_column(text, "Patient age", lambda k: k // 4))
    assert not any(dataset.members(None)[0].groups)
    assert dataset.members("patient_age")[0].groups[3:5] == ["0", "1"]
    assert dataset.members(r"^(\w+)/.*(\d)")[0].groups[:2] == ["east/0", "east/1"]
    with pytest.raises(UserError, match="none of the columns Patient age"):
        dataset.members("animal")


def test_of_two_columns_of_groups_the_one_that_holds_the_other_is_used(tree, text):
    slides = with_column(text, "slide", lambda k: f"S{k // 2}")
    nested = load(tree, with_column(slides, "patient", lambda k: f"P{k // 4}"))
    assert nested.members(None)[0].groups[0] == "P0"
    with pytest.raises(UserError, match="slide, patient could each be the group"):
        load(tree, with_column(slides, "patient", lambda k: k // 3)).members(None)
    with pytest.raises(UserError, match=r"east/flat/0.png has no patient"):
        load(tree, with_column(text, "patient", lambda k: k or "")).members(None)
