"""What a folder of DICOM files holds, as a scanner or a planning system exports it.

Files are matched by their UIDs, and never by their names.
"""

from collections import defaultdict
from pathlib import Path

from domainbed.core.files import visible_entries
from domainbed.datasets.scans.dicom import DicomFile, dicom_files, parsing


class Export:
    """One image series, and the structure sets that came with it."""

    def __init__(self, path: Path) -> None:
        files = {file.instance_uid: file for file in dicom_files(path)}.values()  # without repeats
        self._structure_sets = [file for file in files if file.references is not None]
        by_uid = defaultdict(list)
        for file in files:
            if file.is_scan:
                by_uid[file.series_uid].append(file)
        self.series = self._choose(list(by_uid.values()))

    def _choose(self, found: list[list[DicomFile]]) -> list[DicomFile]:
        if not found:
            raise ValueError("it holds no DICOM image series")
        sets = self._structure_sets
        contoured = [series for series in found if any(one.is_drawn_on(series) for one in sets)]
        volumes = [series for series in found if _is_volume(series)]
        if len(candidates := contoured or volumes or found) > 1:
            raise ValueError(
                f"it holds {len(candidates)} image series; give each a case folder of its own"
            )
        return candidates[0]

    def structure_set(self) -> DicomFile | None:
        own = [file for file in self._structure_sets if file.is_drawn_on(self.series)]
        if self._structure_sets and not own:
            raise ValueError("its structure set was drawn on another image series")
        if len(own) > 1:
            raise ValueError(
                f"it holds {len(own)} structure sets for one series; keep one, or choose one by "
                "copying it to labels/CASE.dcm, beside the folder images"
            )
        return own[0] if own else None

    def patient_id(self) -> str:
        with parsing(self.series[0].path):
            return str(self.series[0].header.get("PatientID") or "").strip()


def _is_volume(series: list[DicomFile]) -> bool:
    """Unlike a screenshot or a dose report."""
    header = series[0].header
    if "PerFrameFunctionalGroupsSequence" in header:
        return True
    return len(series) > 1 and "ImagePositionPatient" in header


def is_one_export(folder: Path) -> bool:
    """Whether the folder is one case, and not a folder of cases."""
    series_seen, has_other_parts = set(), False
    cases = 0
    for path in visible_entries(folder):
        files = dicom_files(path)
        try:
            first = next(files, None)
            has_scan = first and (first.is_scan or any(file.is_scan for file in files))
        except ValueError:  # reading that file or case will name the damage
            continue
        if first is None:
            continue
        if not has_scan:
            has_other_parts = True
        elif path.is_file() and (path.suffix.lower() != ".dcm" or first.series_uid in series_seen):
            return True
        else:
            series_seen.add(first.series_uid)
            cases += 1
    return has_other_parts and cases == 1
