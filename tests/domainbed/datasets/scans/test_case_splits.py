from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from domainbed.core.errors import UserError
from domainbed.core.seeds import seed_hash
from domainbed.datasets import Volumes
from domainbed.datasets.scans.cases import Case
from domainbed.datasets.scans.files import write_scan
from domainbed.datasets.scans.sites import site_in
from domainbed.datasets.scans.splits import CaseSplits, flatten
from tests import dicom
from tests.scans import make_scan


def made_up_case(domain, name, patient="", content=None, is_labelled=True):
    site = site_in(Path(domain))
    mask = site.labels / name if is_labelled else None
    case = Case(name, site, [site.images / f"{name}.nii"], mask, None)
    case.survey = {"patient": patient, "voxels_digest": content or f"{domain}/{name}"}
    return case


def random_domains(random):
    """Two sources and two targets. Patients and copies recur within each pair."""
    return [
        [
            made_up_case(
                f"site{env}",
                f"p{(patient := f'{env // 2}x{random.integers(25)}')}_{number}",
                patient,
                f"{env // 2}-{random.integers(150)}",
                env < 2 or random.random() < 0.7,
            )
            for number in range(random.integers(10, 25))
        ]
        for env in range(4)
    ]


def assert_apart(*splits):
    for first, second in combinations(splits, 2):
        for key in ("patient", "voxels_digest"):
            ones, others = ({case.survey[key] for case in flatten(s)} for s in (first, second))
            assert not ones & others


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("group_by", [None, r"p(\w+)_"])
@pytest.mark.parametrize("uda", [0, 0.5])
@pytest.mark.parametrize("folds", [None, 3])
def test_no_patient_or_copy_crosses_a_split(seed, group_by, uda, folds):
    domains = random_domains(np.random.default_rng(seed))
    domains[0].append(made_up_case("site0", "pz_0", "z", domains[2][0].survey["voxels_digest"]))
    options = {"group_by": group_by, "folds": folds, "copies": "drop"}
    splits = CaseSplits(domains, [2, 3], seed, 0.2, uda, **options)
    assert splits.validation
    assert_apart(splits.training, splits.validation, splits.scored)
    assert_apart(splits.training, splits.validation, splits.adaptation)
    if uda:  # these cases are also the ones that --target_supervised trains on
        assert_apart(splits.adaptation, splits.scored)
    rows = {row["path"]: row["split"] for row in splits.rows(adapts=True)}
    assert len(rows) == sum(map(len, domains))
    assert rows["site0/images/pz_0.nii"] == "left_out"
    assert {rows[str(case.image_path)] for case in flatten(splits.scored)} == {
        "test" if uda else "adaptation+test"
    }


@pytest.mark.parametrize("seed", range(5))
def test_the_folds_validate_each_source_case_once(seed):
    domains = random_domains(np.random.default_rng(seed))
    folds = [CaseSplits(domains, [2, 3], seed, 0.2, 0, folds=4, fold=fold) for fold in range(4)]
    assert_apart(*(splits.validation for splits in folds))
    validated = [case for splits in folds for case in flatten(splits.validation)]
    assert set(validated) == {*domains[0], *domains[1]}
    with pytest.raises(UserError, match="99 folds need as many source patients"):
        CaseSplits(domains, [2, 3], seed, 0.2, 0, folds=99)
    with pytest.raises(UserError, match="--fold 4 needs --folds above 4"):
        CaseSplits(domains, [2, 3], seed, 0.2, 0, folds=4, fold=4)


def test_without_patients_or_copies_the_split_is_domainbeds():
    domains = [[made_up_case(name, str(number)) for number in range(13)] for name in "ab"]
    splits = CaseSplits(domains, [1], 3, 0.2, 0.5)
    source, target = (np.random.RandomState(seed_hash(3, env)).permutation(13) for env in (0, 1))
    parts = (splits.validation, splits.training, splits.adaptation, splits.scored)
    assert [[int(case.name) for case in flatten(part)] for part in parts] == [
        order.tolist() for order in (source[:2], source[2:], target[:6], target[6:])
    ]


def test_dicom_patients_and_copies_in_other_formats_are_found(tmp_path):
    random = np.random.default_rng(0)
    scans = [sitk.Cast(make_scan(random, (3, 16, 16))[0], sitk.sitkInt16) for _ in range(3)]
    masks = {"a": sitk.GetArrayFromImage(scans[0]) > 50}
    for place, scan, patient in zip(("a/0", "a/1", "b/0"), scans, ("Q7", "Q8", "q7 "), strict=True):
        dicom.write_export(tmp_path / "data" / place.replace("/", "/images/"), scan, masks, patient)

    def split(**options):
        domains = Volumes(tmp_path / "data", [1], {"npy_spacing": None}).domains
        return CaseSplits(domains, [1], 0, 0.5, 0, **options)

    with pytest.raises(UserError, match=r"a/images/0 and .*b/images/0\. Pass --paired"):
        split()
    groups = [row["group"] for row in split(paired=True).rows(adapts=False)]
    assert groups == ["patient-001", "patient-002", "patient-001"]

    copy = sitk.DICOMOrient(sitk.Cast(scans[1], sitk.sitkFloat32), "IAR")
    write_scan(copy, tmp_path / "data/b/images/renamed.nrrd")
    with pytest.raises(UserError, match=r"renamed.nrrd = .*images/1\. Pass --copies drop"):
        split(paired=True)
