"""Where each benchmark comes from, and how its files become DomainBed's folders."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from domainbed import datasets
from domainbed.datasets.download.sources import HubTables, Link
from domainbed.datasets.spawrious import Spawrious
from domainbed.datasets.walking import image_files


class Download(NamedTuple):
    folder: str  # under --data_dir
    landmark: str  # a pattern that something directly inside that folder matches
    sources: Sequence[Link | HubTables]
    arrange: Callable[[Path], None] = lambda unpacked: None


def _keep_listed_images(unpacked: Path) -> None:
    """DomainNet's archives hold 9,431 duplicates, which its official lists leave out."""
    lists = [*unpacked.glob("*_train.txt"), *unpacked.glob("*_test.txt")]
    if len(lists) == 2 * len(_DOMAIN_NET_ARCHIVES):
        lines = (line for path in lists for line in path.read_text("utf-8").splitlines())
        listed = {os.path.join(unpacked, line.rpartition(" ")[0]) for line in lines}
        for file in set(image_files(unpacked)) - listed:
            os.unlink(file)


def _sort_camera_traps(unpacked: Path) -> None:
    """Four locations and ten classes of Caltech Camera Traps. A photo may show two classes."""
    for path in sorted(unpacked.glob("eccv_18_annotation_files/[!.]*.json")):
        content = json.loads(path.read_bytes())
        photos = {photo["id"]: photo for photo in content["images"]}
        names = {category["id"]: category["name"] for category in content["categories"]}
        for annotation in content["annotations"]:
            photo, name = photos[annotation["image_id"]], names[annotation["category_id"]]
            location, file = f"location_{photo['location']}", Path(photo["file_name"]).name
            if name in _ANIMALS and location in datasets.TerraIncognita.FOLDER_STARTS:
                (folder := unpacked / "sorted" / location / name).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(unpacked / "eccv_18_all_images_sm" / file, folder / file)


def _drive(file_id: str, name: str) -> Link:
    url = f"https://drive.usercontent.google.com/download?id={file_id}&export=download&confirm=t"
    return Link(url, name)


def _codalab(bundle: str, size: int) -> Link:
    url = f"https://worksheets.codalab.org/rest/bundles/{bundle}/contents/blob/"
    return Link(url, "archive.tar.gz", expected_bytes=size)


_ANIMALS = (
    *("bird", "bobcat", "cat", "coyote", "dog"),
    *("empty", "opossum", "rabbit", "raccoon", "squirrel"),
)
_MNIST_FILES = {
    "train-images-idx3": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    "t10k-images-idx3": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}
_DOMAIN_NET_ARCHIVES = {
    "groundtruth/clipart.zip": "f8f248a3e8bbc9868c523ae24e6601b4c2ad102afc60c0efeb4f3255df22354d",
    "infograph.zip": "891e14f476317e97b6f06d6498c11d0a5b8d0c8b57210765ed9beb072da611fa",
    "groundtruth/painting.zip": "fa47e6d405503ea0286cabd767f176bd30e988b63ddd7b9db16cf030c9770015",
    "quickdraw.zip": "9f37df2a8c3733703dbb35ad9964202a65f675ca30137756457537536b485d84",
    "real.zip": "d7fe010b430c5b510f85d657d38c4a1924822695fabea4fef57bd00dba251d63",
    "sketch.zip": "23a7dbae7016b343e934399beaa8a68728fb5e570ebe2c71df9b75cf91c499fc",
}
_DOMAIN_NET_LISTS = [
    f"domainnet/txt/{Path(archive).stem}_{split}.txt"
    for archive in _DOMAIN_NET_ARCHIVES
    for split in ("train", "test")
]
_MNIST_MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist"
_PACS_COMMIT = "d586a6cf3db84896fb6cc465c7bf51bdaf6d65d8"
_CAMERA_TRAPS = "https://storage.googleapis.com/public-datasets-lila/caltechcameratraps"

DOWNLOADS = {
    "MNIST": Download(
        "MNIST/raw",
        "t10k-labels-idx1-ubyte*",
        [
            Link(f"{_MNIST_MIRROR}/{name}-ubyte.gz", f"{name}-ubyte.gz", digest)
            for name, digest in _MNIST_FILES.items()
        ],
    ),
    "VLCS": Download(
        datasets.VLCS.FOLDER,
        "Caltech101",
        [_drive("1skwblH1_okBwxWxmRsp9_qi15hyPpxg8", "VLCS.tar.gz")],
    ),
    "PACS": Download(
        datasets.PACS.FOLDER,
        "art_painting",
        [
            Link(
                f"https://github.com/MachineLearning2020/Homework3-PACS/archive/{_PACS_COMMIT}.zip",
                "PACS.zip",
            )
        ],
    ),
    "OfficeHome": Download(
        datasets.OfficeHome.FOLDER,
        "Clipart",
        [HubTables("flwrlabs/office-home", "d430d44779e929b335be368ab3456484e5de36bb")],
    ),
    "TerraIncognita": Download(
        datasets.TerraIncognita.FOLDER,
        "location_100",
        [
            Link(f"{_CAMERA_TRAPS}/{name}", name)
            for name in ("eccv_18_all_images_sm.tar.gz", "eccv_18_annotations.tar.gz")
        ],
        _sort_camera_traps,
    ),
    "DomainNet": Download(
        datasets.DomainNet.FOLDER,
        "infograph",
        [
            Link(f"http://csr.bu.edu/ftp/visda/2019/multi-source/{path}", Path(path).name, digest)
            for path, digest in (dict.fromkeys(_DOMAIN_NET_LISTS) | _DOMAIN_NET_ARCHIVES).items()
        ],
        _keep_listed_images,
    ),
    "SVIRO": Download(
        datasets.SVIRO.FOLDER,
        "aclass",
        [Link("https://sviro.kl.dfki.de/?wpdmdl=1731", "sviro.zip")],
    ),
    "WILDSCamelyon": Download(
        datasets.WILDSCamelyon.FOLDER,
        "patches",
        [_codalab("0xe45e15f39fb54e9d9e919556af67aabe", 10_658_709_504)],
    ),
    "WILDSFMoW": Download(
        datasets.WILDSFMoW.FOLDER,
        "rgb_metadata.csv",
        [_codalab("0xaec91eb7c9d548ebb15e1b5e60f966ab", 53_893_324_800)],
    ),
    "Spawrious": Download(
        Spawrious.FOLDER,
        "0",
        [
            Link(
                "https://www.dropbox.com/s/e40j553480h3f3s/spawrious224.tar.gz?dl=1",
                "spawrious224.tar.gz",
            )
        ],
    ),
}
