"""Scans stored as `domain/images/CASE` and, where labelled, `domain/labels/CASE`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from domainbed.core.catalog import DOMAINS
from domainbed.core.files import short_digest
from domainbed.core.progress import progress_bar
from domainbed.datasets.base import Dataset
from domainbed.datasets.folders import domain_folders, folder_name
from domainbed.datasets.scans import recipe
from domainbed.hyperparameters import Form, Hparam, Hparams, list_of


def _is_organs(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(name, str) for name in value) and len(set(value)) == len(value)
    ids = list(value.values()) if isinstance(value, dict) else [None]
    return all(type(label) is int and label > 0 for label in ids) and len(set(ids)) == len(ids)


class Volumes(Dataset):
    TASK = "segmentation"
    NEEDS_DATA_DIR = True
    N_STEPS = 5000
    CHECKPOINT_FREQ = 500
    HPARAMS: ClassVar = {
        "organs": Hparam(None, form=Form('distinct names, or {"name": id}', _is_organs)),
        "ignore_other_labels": Hparam(False),
        "npy_spacing": Hparam(None, form=list_of(float)),
        "spacing": Hparam(None, form=list_of(float)),
        "patch_size": Hparam(None, form=list_of(int)),
        "spatial_dims": Hparam(3, minimum=2, below=4),
        "surface_tolerance_mm": Hparam(2.0),
        **recipe.PREPROCESSING,
        **recipe.TRAINING,
    }

    def __init__(self, root: str | Path, test_envs: Sequence[int], hparams: Hparams) -> None:
        from domainbed.datasets.scans.cases import find_cases  # only scans need SimpleITK

        super().__init__(root, test_envs, hparams)
        self.root = Path(root)
        self.domains = [find_cases(f, hparams["npy_spacing"]) for f in domain_folders(self.root)]

    @classmethod
    def names_by_domain(cls, root: str | Path) -> list[tuple[str, ...]]:
        return [(folder_name(folder),) for folder in domain_folders(Path(root))]

    def fingerprint(self) -> str:
        """The first call reads every case, and so finds any that is at fault."""
        cases = [(env, case) for env, cases in enumerate(self.domains) for case in cases]
        progress = progress_bar("Checking scans", cases)
        return short_digest(repr([(env, case.survey["digest"]) for env, case in progress]).encode())

    @property
    def num_channels(self) -> int:
        return self.domains[0][0].survey["channels"]

    def sizes(self) -> list[int]:
        return list(map(len, self.domains))


class PelvicPhantom(Volumes):
    """The embedded, synthetic task: labelled CT, and something like cone-beam CT."""

    ENVIRONMENTS = DOMAINS["PelvicPhantom"]
    NEEDS_DATA_DIR = False
    N_STEPS = 400
    CHECKPOINT_FREQ = 100
    OWN_DEFAULTS: ClassVar = recipe.PHANTOM_DEFAULTS

    def __init__(self, root: str | Path, test_envs: Sequence[int], hparams: Hparams) -> None:
        from domainbed.datasets.scans.phantom import write_phantom

        super().__init__(write_phantom(), test_envs, hparams)

    @classmethod
    def names_by_domain(cls, root: str | Path) -> list[tuple[str, ...]]:
        return [(name,) for name in cls.ENVIRONMENTS]
