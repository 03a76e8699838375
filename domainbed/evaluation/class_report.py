"""Scoring a classifier on labelled images, and the files that say how it did."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from domainbed.core.errors import UserError
from domainbed.core.files import replacing, write_json
from domainbed.core.progress import progress_bar
from domainbed.datasets.groups import find_units
from domainbed.engine.runtime import Runtime
from domainbed.evaluation.class_metrics import TITLES, score_classes
from domainbed.evaluation.labelled_images import LabelledImages
from domainbed.evaluation.probabilities import classify, classifying_order, probability_cells
from domainbed.models import Classifier
from domainbed.reports.evaluation import Mistake, Predictions, render_evaluation, score_text
from domainbed.reports.formats import aligned
from domainbed.reports.spreadsheets import write_csv

FILES = ("predictions.csv", "report.html", "metrics.json")
_MISTAKES_SHOWN = 24
_FEW_GROUPS = 20


class ClassReport:
    def __init__(
        self, model: Classifier, data: LabelledImages, class_names: Sequence[str], runtime: Runtime
    ) -> None:
        self.data, self.class_names = data, list(class_names)
        self.envs = np.concatenate([np.full(len(items), env) for env, items in data.items.items()])
        self.items = np.concatenate(list(data.items.values()))
        self.labels = np.concatenate([data.labels[env][items] for env, items in data.items.items()])
        self.probabilities = np.concatenate(list(self._classify(model, runtime)))
        if not np.isfinite(self.probabilities).all():
            raise UserError("the model's outputs are not numbers: its training has diverged")

        self.masks = {"all": np.ones(len(self.envs), bool)}
        for env in data.items:
            name = data.members[env].domain
            self.masks["all (domain)" if name == "all" else name] = self.envs == env
        units = np.concatenate(list(find_units(data.members, data.items, True).values()))
        self.metrics: dict[str, dict[str, Any]] = {}
        for name, mask in self.masks.items():
            if name != "all" and mask.all():
                self.metrics[name] = dict(self.metrics["all"])
            else:
                self.metrics[name] = score_classes(
                    self.labels[mask], self.probabilities[mask], units[mask], self.class_names
                )
        self.notes = self.metrics["all"]["notes"] = [*data.notes, *self._notes_on_few_groups()]

    def _classify(self, model: Classifier, runtime: Runtime) -> Iterator[np.ndarray]:
        for env, items in progress_bar("Classifying", self.data.items.items(), unit="domain"):
            order = classifying_order(model, len(items))
            yield classify(model, self.data.images[env], items[order], runtime)[order.argsort()]

    def _notes_on_few_groups(self) -> list[str]:
        few = [
            n for n, entry in self.metrics.items() if n != "all" and entry["groups"] < _FEW_GROUPS
        ]
        if not few:
            return []
        return [
            f"With fewer than {_FEW_GROUPS} groups to resample, the intervals of {', '.join(few)} "
            "are likely to be too narrow."
        ]

    def save(self, folder: Path, title: str) -> None:
        predictions = {
            name: Predictions(self.labels[mask], self.probabilities[mask])
            for name, mask in self.masks.items()
        }
        html = render_evaluation(
            title, self.metrics, TITLES, predictions, self.class_names, self._mistakes(), self.notes
        )
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:  # all three or none, so that the same command can try again
            table, page, numbers = (stack.enter_context(replacing(folder / n)) for n in FILES)
            write_csv(table, self._rows())
            page.write_text(html, "utf-8", errors="replace")  # a path may be any bytes
            write_json(numbers, self.metrics)

    def lines(self) -> list[str]:
        rows = [["", "Images", *(TITLES[key] for key in ("acc", "balanced_acc", "auroc"))]]
        for name, entry in self.metrics.items():
            if name != "all" or len(self.metrics) > 2:
                scores = [score_text(entry[key], entry["intervals"][key]) for key in TITLES]
                rows.append([name, str(entry["images"]), *scores[:3]])
        return [*aligned(rows), *(f"Note: {note}" for note in self.notes)]

    def _rows(self) -> Iterator[dict[str, Any]]:
        for env, item, label, probabilities in zip(
            self.envs.tolist(), self.items.tolist(), self.labels, self.probabilities, strict=True
        ):
            members = self.data.members[env]
            yield {
                "path": members.paths[item],
                "domain": members.domain,
                "group": members.groups[item],
                "label": self.class_names[label],
                "predicted": self.class_names[probabilities.argmax()],
                **probability_cells(self.class_names, probabilities),
            }

    def _mistakes(self) -> list[Mistake]:
        wrong = np.flatnonzero(self.probabilities.argmax(1) != self.labels)
        worst = wrong[self.probabilities[wrong, self.labels[wrong]].argsort()[:_MISTAKES_SHOWN]]
        mistakes = []
        for index in worst:
            env, item = int(self.envs[index]), int(self.items[index])
            members, probabilities = self.data.members[env], self.probabilities[index]
            mistakes.append(
                Mistake(
                    _as_rgb(self.data.images[env][[item]][0]),
                    f"{members.domain}: {Path(members.paths[item]).name}",
                    self.class_names[self.labels[index]],
                    self.class_names[probabilities.argmax()],
                    probabilities.max(),
                )
            )
        return mistakes


def _as_rgb(image: np.ndarray) -> np.ndarray:
    """An outside dataset may hold any numbers, in any count of channels."""
    if image.dtype != np.uint8:
        image = (255 * (image - image.min()) / (np.ptp(image) or 1)).astype(np.uint8)
    if image.shape[2] == 1:
        return image.repeat(3, axis=2)
    return np.pad(image, ((0, 0), (0, 0), (0, 1)))[..., :3]
