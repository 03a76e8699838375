"""The scores that a run can report. Its summary declares them, and reports read that."""

from typing import NamedTuple


class Metric(NamedTuple):
    name: str  # its key in a summary
    title: str
    unit: str = "fraction"  # or mm
    higher_is_better: bool = True

    def text(self, value: float) -> str:
        return f"{value:.1%}" if self.unit == "fraction" else f"{value:.1f} {self.unit}"


ACCURACY = Metric("acc", "accuracy")
BALANCED_ACCURACY = Metric("balanced_acc", "balanced accuracy")
AUROC = Metric("auroc", "AUROC")
DICE = Metric("dice", "Dice")
HD95 = Metric("hd95_mm", "HD95", "mm", higher_is_better=False)
SURFACE_DICE = Metric("surface_dice", "surface Dice")
