"""A few steps of every one of DomainBed's algorithms, in float64, alone or under torchrun."""

import sys

import torch

from benchmarks.inputs import switching_at
from domainbed.core.distributed import world
from domainbed.engine.steps import Stepper
from tests.helpers import CLASSIFIERS, prepare_run
from tests.run_commands import default_dtype

ADAPTING = {"task": "domain_adaptation", "uda_holdout_fraction": 0.5}
CASES = {name: (name, {}, {}) for name in CLASSIFIERS if not name.startswith("MBD")} | {
    "CDANN adapting": ("CDANN", ADAPTING, {"grad_penalty": 1, "mlp_dropout": 0.5}),
    "CORAL adapting": ("CORAL", ADAPTING, {}),
    "IGA with batch norm": ("IGA", {}, {"backbone": "wide_resnet"}),
}


@default_dtype(torch.float64)
def step_all(tree):
    """Each case's recorded terms and final weights."""
    results = {}
    for case, (name, flags, own) in CASES.items():
        hparams = {"image_size": 16, "cnn_width": 16, "mlp_width": 16, "batch_size": 6}
        hparams |= switching_at(1, name) | own
        flags = flags | {"dataset": "ImageFolder", "data_dir": tree, "algorithm": name}
        task = prepare_run("unused", **flags, hparams=hparams).start()
        results[case] = list(map(Stepper(task), range(3))), task.algorithm.state_dict()
    return results


if __name__ == "__main__":
    outcome = step_all(sys.argv[1])
    if world().is_leader:
        torch.save(outcome, sys.argv[2])
