"""Synthetic scans, in the formats that users have."""

import locale

import numpy as np
import SimpleITK as sitk

from domainbed.datasets.scans.files import write_scan


def make_scan(random, shape=(8, 16, 16), spacing=(2.0, 2.0, 3.0)):
    """Synthetic noise with a bright box (id 1) and a dark one (id 2), and its mask."""
    mask = np.zeros(shape, np.uint8)
    y, x = random.integers(1, 4, 2)
    mask[..., y : y + 5, x : x + 7], mask[..., y + 7 : y + 11, x + 3 : x + 9] = 1, 2
    if mask.ndim == 3:
        mask[:2] = 0
    voxels = np.array([0, 100, -100])[mask] + random.normal(0, 5, shape)
    images = sitk.GetImageFromArray(voxels.astype(np.float32)), sitk.GetImageFromArray(mask)
    for image in images:
        image.SetSpacing(spacing[: len(shape)])
    return images


def make_scan_tree(root, suffix=".nii.gz", **geometry):
    random = np.random.default_rng(0)
    for domain, count in (("ct", 5), ("cbct", 4)):
        for number in range(count):
            for kind, image in zip(
                ("images", "labels"), make_scan(random, **geometry), strict=True
            ):
                (root / domain / kind).mkdir(parents=True, exist_ok=True)
                write_scan(image, root / domain / kind / f"case{number}{suffix}")
    return root


def write_dicom_series(image, folder):
    """With file names that run against the slices' order."""
    folder.mkdir(parents=True)
    writer, paths = sitk.ImageFileWriter(), []
    writer.KeepOriginalImageUIDOn()
    own_locale = locale.setlocale(locale.LC_ALL)
    for z in range(image.GetDepth()):
        position = "\\".join(map(str, image.TransformIndexToPhysicalPoint((0, 0, z))))
        tags = {
            "0008|0060": "CT",
            "0020|000e": "1.2.3",
            "0020|0032": position,
            "0020|0037": r"1\0\0\0\1\0",
        }
        one = image[:, :, z]
        for tag, value in tags.items():
            one.SetMetaData(tag, value)
        paths.append(folder / f"{99 - z}.dcm")
        writer.SetFileName(str(paths[-1]))
        writer.Execute(one)
    locale.setlocale(locale.LC_ALL, own_locale)  # the DICOM writer leaves the process in "C"
    return paths
