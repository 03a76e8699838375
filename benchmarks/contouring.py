"""Contouring one large CT, beside an nnU-Net with a network of the same size."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import domainbed
from benchmarks.measuring import OUTPUT, Command, CommandFailed, time_whole
from benchmarks.ratios import ORIGINAL, Ratios, Row

_SIZE, _SPACING = (512, 512, 300), (0.8, 0.8, 1.5)
_MODEL = {"spacing": [2, 2, 2], "patch_size": [128, 128, 64], "batch_size": 1}


def contour_a_ct(ratios: Ratios, nnunet_python: str | None) -> Iterator[Row]:
    """Both networks have random weights, and each side reads and writes NIfTI files."""
    if nnunet_python is None:
        raise CommandFailed("it needs --nnunet_python")
    run, scan = tempfile.mkdtemp(dir=ratios.inputs.scratch), ratios.inputs.ct(_SIZE, _SPACING)
    training = {"algorithm": "UNet", "steps": 1, "hparams": _MODEL, "output_dir": run}
    time_whole(ratios.ours(["-m", "domainbed.scripts.train"], training))
    model = domainbed.load(run)
    Path(run, "hparams.json").write_text(json.dumps(model.hparams))

    flags = {"hparams": Path(run, "hparams.json"), "input": scan, "output": OUTPUT}
    theirs = Command([ORIGINAL, "nnunet"], flags, python=nnunet_python)
    flags = {"run_dir": run, "input": scan, "output": OUTPUT}
    ours = ratios.ours(["-m", "domainbed.scripts.predict"], flags)
    case = f"`predict` on a CT of {' x '.join(map(str, _SIZE))}"
    yield Row(case, "nnU-Net", time_whole(theirs), time_whole(ours))
