"""Curves for TensorBoard, which grow while a run goes on."""

import importlib.util
from pathlib import Path

from domainbed.core.errors import UserError
from domainbed.model_selection import Record


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise UserError("--tensorboard needs the package tensorboard; run pip install tensorboard")


def write_scalars(record: Record, folder: Path) -> None:
    """A resumed run writes its last record again, which replaces the earlier one."""
    from torch.utils.tensorboard import SummaryWriter

    step = record["step"]
    with SummaryWriter(str(folder / "tensorboard"), purge_step=step) as writer:
        for name, value in record.items():
            if name != "step" and isinstance(value, int | float):
                writer.add_scalar(name, value, step)
