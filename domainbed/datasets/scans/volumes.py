"""Scans stored as `domain/images/CASE` and, where labelled, `domain/labels/CASE`."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from domainbed.core.catalog import DOMAINS
from domainbed.core.errors import UserError
from domainbed.core.files import short_digest
from domainbed.core.progress import progress_bar
from domainbed.datasets.base import Dataset
from domainbed.datasets.scans import recipe
from domainbed.datasets.scans.organ_names import is_aliases, is_organs
from domainbed.datasets.scans.sites import find_sites
from domainbed.hyperparameters import Form, Hparam, Hparams, list_of, one_of

MAX_PATCH_VOXELS = 512**3
_SPACINGS = Form(
    "a list of 2 or 3 numbers from 0.000001 to 1000000",
    lambda value: list_of(float).admits(value) and all(1e-6 <= mm <= 1e6 for mm in value),
)


class Volumes(Dataset):
    TASK = "segmentation"
    NEEDS_DATA_DIR = True
    N_STEPS = 5000
    CHECKPOINT_FREQ = 500
    OWN_DEFAULTS: ClassVar = recipe.DEFAULTS
    HPARAMS: ClassVar = {
        "organs": Hparam(None, form=Form('distinct names, or {"name": id or aliases}', is_organs)),
        "organ_aliases": Hparam(None, form=Form('{"name": [aliases]}', is_aliases)),
        "missing_organs": Hparam(
            "auto", form=one_of("auto", "unknown", "absent"), is_condition=True, former="absent"
        ),
        "ignore_other_labels": Hparam(False),
        "npy_spacing": Hparam(None, form=_SPACINGS),
        "spacing": Hparam(None, form=_SPACINGS),
        "patch_size": Hparam(None, form=list_of(int)),
        "patch_voxels": Hparam(128 * 128 * 64, minimum=512, maximum=MAX_PATCH_VOXELS),
        "spatial_dims": Hparam(3, minimum=2, below=4),
        "surface_tolerance_mm": Hparam(2.0),
        **recipe.PREPROCESSING,
        **recipe.TRAINING,
    }

    def __init__(self, root: str | Path, test_envs: Sequence[int], hparams: Hparams) -> None:
        from domainbed.datasets.scans.finding import find_cases  # only scans need SimpleITK

        super().__init__(root, test_envs, hparams)
        self.root = Path(root)
        self.domains = find_cases(find_sites(self.root), hparams["npy_spacing"])

    @classmethod
    def names_by_domain(cls, root: str | Path) -> list[tuple[str, ...]]:
        return [(site.name,) for site in find_sites(Path(root))]

    def fingerprint(self) -> str:
        """The first call reads every case, and so finds any that is at fault."""
        cases = [(env, case) for env, cases in enumerate(self.domains) for case in cases]
        digests = [
            (env, case.survey["digest"]) for env, case in progress_bar("Checking scans", cases)
        ]
        named = [
            (structure.label, structure.name)
            for _, case in cases
            for structure in case.contents.structures
            if structure.label and structure.name
        ]
        # Names change what ids mean only where the cases disagree about them.
        disagree = len(set(named)) > len(dict(named))
        return short_digest(repr((digests, named) if disagree else digests).encode())

    @property
    def num_channels(self) -> int:
        first, *others = (case for cases in self.domains for case in cases)
        for case in others:
            if case.survey["channels"] != first.survey["channels"]:
                raise UserError(
                    f"{case.image_path} has {case.survey['channels']} channel(s), and "
                    f"{first.image_path} has {first.survey['channels']}; all cases need the same"
                )
        return first.survey["channels"]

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
