"""Camelyon17 and FMoW with their official splits and metrics, on domainbed's loop."""

from typing import Any

from mbdg_wilds.config import WildsConfig


def train(**flags: Any) -> dict[str, Any]:
    """The trainer, as `domainbed.train` is the command `train`."""
    from mbdg_wilds import run

    return run.train(WildsConfig.from_values(flags))
