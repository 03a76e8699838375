import hashlib
import io
import json
import shutil
import tarfile
from pathlib import Path

import huggingface_hub
import pyarrow as pa
import pytest
from pyarrow import parquet

from domainbed import datasets
from domainbed.core.errors import UserError
from domainbed.datasets.download.recipes import DOWNLOADS
from domainbed.datasets.download.sources import Link
from domainbed.datasets.mnist import read_mnist
from domainbed.scripts import download
from tests.helpers import as_argv, command_refusal, file_contents, make_image_tree

PACS_FOLDERS = ["art_painting", "cartoon", "photo", "sketch"]


@pytest.fixture(autouse=True)
def local_sources(server, monkeypatch):
    """Every link leads to the local server, under its file's name."""
    for name, recipe in DOWNLOADS.items():
        sources = [
            s._replace(url=f"{server.url}/{s.name}", sha256=s.sha256 if name == "MNIST" else None)
            if isinstance(s, Link)
            else s
            for s in recipe.sources
        ]
        monkeypatch.setitem(DOWNLOADS, name, recipe._replace(sources=sources))


def packed(folder, kind="zip"):
    return Path(shutil.make_archive(folder, kind, folder))


def relative_contents(folder):
    return {path.relative_to(folder): data for path, data in file_contents(folder).items()}


@pytest.fixture
def pacs(tmp_path, server, monkeypatch):
    """A tiny synthetic copy on the server, and the flags that fetch it."""
    make_image_tree(tmp_path / "source/wrapper/kfold", PACS_FOLDERS, 2)
    monkeypatch.setattr(datasets.PACS, "PUBLISHED_COUNTS", (4, 4, 4, 4))
    server.files["PACS.zip"] = packed(tmp_path / "source").read_bytes()
    return {"data_dir": tmp_path / "my däta", "datasets": "pacs"}


def assert_installed(tmp_path):
    expected = relative_contents(tmp_path / "source/wrapper/kfold")
    assert relative_contents(tmp_path / "my däta/PACS") == expected
    assert not any(file_contents(tmp_path / "my däta/.downloads").values())


@pytest.mark.parametrize("serves_ranges", [True, False])
def test_a_broken_transfer_resumes_and_a_finished_one_is_not_repeated(
    pacs, server, tmp_path, serves_ranges
):
    server.hangs_up_after, server.serves_ranges = 1000, serves_ranges
    assert "closed early" in command_refusal(download, **pacs)
    assert not (pacs["data_dir"] / "PACS").exists()
    server.hangs_up_after = None
    for _ in range(2):
        download.main(as_argv(pacs))
    assert server.starts == [0, 1000 * serves_ranges]
    assert_installed(tmp_path)


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
def test_the_users_own_archive_needs_no_server_and_is_kept(pacs, server, tmp_path, kind):
    archive = packed(tmp_path / "source", kind)
    download.main(as_argv(pacs | {"archive": archive}))
    assert_installed(tmp_path)
    assert archive.exists()
    assert server.starts == []


@pytest.mark.parametrize(
    ("served", "cause"),
    [(None, "404"), (b"<html>Quota exceeded", "it is a web page"), (b"PK\3\4", "is damaged")],
)
def test_a_dead_link_gives_its_true_error(pacs, server, served, cause):
    server.files = {"PACS.zip": served} if served else {}
    assert cause in command_refusal(download, **pacs)
    assert not (pacs["data_dir"] / "PACS").exists()


def test_checksums_and_counts_are_verified(pacs, server, monkeypatch):
    for digest, cause in [
        ("0" * 64, "wrong checksum"),
        (hashlib.sha256(server.files["PACS.zip"]).hexdigest(), "the published one (4, 4, 4, 5)"),
    ]:
        link = Link(f"{server.url}/PACS.zip", "PACS.zip", digest)
        monkeypatch.setitem(DOWNLOADS, "PACS", DOWNLOADS["PACS"]._replace(sources=[link]))
        monkeypatch.setattr(datasets.PACS, "PUBLISHED_COUNTS", (4, 4, 4, 5))
        assert cause in command_refusal(download, **pacs)
        assert not (pacs["data_dir"] / "PACS").exists()


def test_a_folder_that_is_already_there_is_never_replaced(pacs):
    before = file_contents(make_image_tree(pacs["data_dir"] / "PACS", PACS_FOLDERS, 1))
    assert "exists and is left as it is" in command_refusal(download, **pacs)
    assert file_contents(pacs["data_dir"]) == before


def test_nothing_is_unpacked_outside_the_folder(pacs, tmp_path):
    with tarfile.open(archive := tmp_path / "odd.tar", "w") as tarred:
        tarred.addfile(tarfile.TarInfo("../../../../stray.txt"), io.BytesIO())
    assert "outside the destination" in command_refusal(download, **pacs, archive=archive)
    assert not list(tmp_path.rglob("stray.txt"))


def test_mnist_is_fetched_when_training_needs_it(reference, server, tmp_path):
    server.files = {file.name: file.read_bytes() for file in reference.glob("data/MNIST/raw/*")}
    assert read_mnist(tmp_path)[0].shape == (70_000, 28, 28)


def test_domain_net_keeps_the_images_of_its_official_lists(server, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.DomainNet, "PUBLISHED_COUNTS", (2,) * 6)
    for name in ("clipart", "infograph", "painting", "quickdraw", "real", "sketch"):
        server.files[f"{name}.zip"] = packed(
            make_image_tree(tmp_path / name, [name], 2)
        ).read_bytes()
        server.files[f"{name}_train.txt"] = f"{name}/flat/0.png 0\n".encode()
        server.files[f"{name}_test.txt"] = f"{name}/tall/1.png 1\n".encode()
    download.main(as_argv({"data_dir": tmp_path / "data", "datasets": "DomainNet"}))
    kept = sorted((tmp_path / "data/domain_net/real").glob("*/*"))
    assert [(file.parent.name, file.name) for file in kept] == [
        ("flat", "0.png"),
        ("tall", "1.png"),
    ]


def test_terra_incognita_is_sorted_by_its_annotations(server, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.TerraIncognita, "PUBLISHED_COUNTS", (2,) * 4)
    locations, names = (100, 38, 43, 46, 7), ("cat", "dog", "car")
    annotations = {
        "images": [{"id": k, "location": k, "file_name": f"{k}.jpg"} for k in locations],
        "categories": [{"id": k, "name": name} for k, name in enumerate(names)],
        "annotations": [{"image_id": k, "category_id": c} for k in locations for c in range(3)],
    }
    files = {f"eccv_18_all_images_sm/{k}.jpg": f"photo {k}" for k in locations}
    files["eccv_18_annotation_files/train_annotations.json"] = json.dumps(annotations)
    for name, text in files.items():
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "source" / name).write_text(text)
    download.main(as_argv({"data_dir": tmp_path / "data", "archive": packed(tmp_path / "source")}))
    assert relative_contents(tmp_path / "data/terra_incognita") == {
        Path(f"location_{k}/{name}/{k}.jpg"): f"photo {k}".encode()
        for k in locations[:4]
        for name in names[:2]
    }


def test_office_homes_tables_become_files_under_their_own_names(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.OfficeHome, "PUBLISHED_COUNTS", (2,) * 4)
    rows = [
        {"image": {"bytes": domain.encode(), "path": "00007.jpg"}, "domain": domain, "label": label}
        for domain in ("Art", "Clipart", "Product", "Real World")
        for label in range(2)
    ]
    info = {"info": {"features": {"label": {"names": ["Bed", "Pen"]}}}}
    table = pa.Table.from_pylist(rows, metadata={"huggingface": json.dumps(info)})

    def snapshot_download(repository, local_dir, **options):
        local_dir.mkdir()
        parquet.write_table(table, local_dir / "train.parquet")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    download.main(as_argv({"data_dir": tmp_path, "datasets": "OfficeHome"}))
    assert (tmp_path / "office_home/Real World/Pen/00007.jpg").read_text() == "Real World"


def test_half_of_mnist_is_named_and_left_alone(tmp_path):
    (folder := tmp_path / "MNIST/raw").mkdir(parents=True)
    (folder / "train-images-idx3-ubyte.gz").write_bytes(b"half")
    with pytest.raises(UserError, match="cannot read the MNIST file"):
        read_mnist(tmp_path)


def test_a_server_that_refuses_ranges_and_sends_no_length(server, tmp_path):
    server.files["whole"], server.is_like_codalab = b"0123456789", True
    (tmp_path / "whole.part").write_bytes(b"0123")
    (path,) = Link(f"{server.url}/whole", "whole").fetch(tmp_path)
    assert path.read_bytes() == b"0123456789"
    with pytest.raises(UserError, match=r"needs 1000000.0 GB"):
        Link(f"{server.url}/whole", "huge", expected_bytes=10**15).fetch(tmp_path)
