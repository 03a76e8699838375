"""The benchmarks' layouts, on tiny synthetic copies."""

from collections import Counter
from pathlib import Path

import pytest

from domainbed import datasets
from domainbed.datasets import spawrious
from mbdg_wilds.stand_in import write_camelyon17, write_fmow
from tests.helpers import make_image_tree, run_train

QUICK = {"steps": 1, "hparams": {"image_size": 16, "cnn_width": 8, "batch_size": 2}}


@pytest.mark.parametrize(
    ("name", "folder", "domains"),
    [
        ("OfficeHome", "office_home", ["Art", "Clipart", "Product", "Real World"]),
        ("TerraIncognita", "terra_incognita", [f"location_{k}" for k in (100, 38, 43, 46)]),
        (
            "DomainNet",
            "domain_net",
            ["clipart", "infograph", "painting", "quickdraw", "real", "sketch"],
        ),
        (
            "SVIRO",
            "sviro",
            ["aclass", "escape", "hilux", "i3", "lexus", "tesla", "tiguan", "tucson", "x5", "zoe"],
        ),
    ],
)
def test_folder_benchmarks_answer_to_their_folders_names(tmp_path, name, folder, domains):
    make_image_tree(tmp_path / folder, domains, 3)
    summary = run_train(
        tmp_path / "run", **QUICK, dataset=name, data_dir=tmp_path, test_envs=domains[1]
    )
    assert list(summary["test"]) == [datasets.get_dataset_class(name).ENVIRONMENTS[1]]
    assert len(summary["domains"]) == datasets.num_environments(name) == len(domains)


def test_camelyons_domains_are_its_hospitals(tmp_path):
    write_camelyon17(tmp_path, patches=100)
    summary = run_train(tmp_path / "run", **QUICK, dataset="WILDSCamelyon", data_dir=tmp_path)
    assert list(summary["domains"].values()) == [25, 10, 10, 40, 15]
    assert summary["classes"] == ["normal", "tumour"]


def test_fmows_domains_are_its_regions_and_it_keeps_all_62_classes(tmp_path):
    write_fmow(tmp_path, images=45)
    mapping = tmp_path / "fmow_v1.1/rgb_metadata.csv"
    mapping.write_text(mapping.read_text().replace("KEN", "???", 1))  # the sixth region is "Other"
    dataset = datasets.WILDSFMoW(tmp_path, [0], {"image_size": 16})
    assert (len(dataset), sum(dataset.sizes()), dataset.num_classes) == (6, 45, 62)
    assert min(dataset.sizes()) == 1


@pytest.fixture
def backgrounds(monkeypatch):
    """For each domain, how many files a breed has from each folder."""
    monkeypatch.setattr(spawrious, "image_files", lambda folder: [f"{folder}/0.png"] * 3168)

    def count(name, breed):
        listings = datasets.get_dataset_class(name).list_files("data")
        assert [len(listing.files) for listing in listings] == [25344, 12672, 12672]
        return [
            Counter(
                "/".join(Path(file).parts[1:3])
                for file, label in zip(listing.files, listing.labels, strict=True)
                if label == breed == Path(file).parent.name
            )
            for listing in listings
        ]

    return count


def test_spawrious_pairs_breeds_with_the_published_backgrounds(backgrounds):
    assert backgrounds("SpawriousO2O_hard", "corgi") == [
        {"0/jungle": 3168, "1/jungle": 3168},
        {"0/desert": 3072, "0/beach": 96},
        {"1/desert": 2756, "1/beach": 412},
    ]
    assert backgrounds("SpawriousM2M_easy", "dachshund") == [
        {"0/jungle": 3168, "0/dirt": 3168},
        {"0/mountain": 3168},
        {"0/desert": 3168},
    ]


def test_spawrious_trains_without_crops(tmp_path):
    for background in ("desert", "mountain", "dirt", "jungle"):
        source = make_image_tree(tmp_path / "source", [background], 2) / background / "flat"
        (tmp_path / "0" / background).mkdir(parents=True)
        for breed in spawrious.BREEDS:
            (tmp_path / "0" / background / breed).symlink_to(source)
    summary = run_train(tmp_path / "run", **QUICK, dataset="SpawriousM2M_easy", data_dir=tmp_path)
    assert summary["classes"] == ["bulldog", "corgi", "dachshund", "labrador"]
    assert list(summary["domains"].values()) == [16, 8, 8]
