"""Writing a table of classes for the user's images."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from domainbed import models
from domainbed.config import PredictConfig
from domainbed.core.errors import UserError
from domainbed.core.files import refuse_to_replace
from domainbed.datasets.decoding import decode_files
from domainbed.datasets.walking import image_files
from domainbed.engine.runtime import Runtime
from domainbed.evaluation.probabilities import classify, classifying_order, probability_cells
from domainbed.evaluation.reading import ModelReading
from domainbed.reports.spreadsheets import write_csv


def write_classes(model: models.Classifier, config: PredictConfig, runtime: Runtime) -> None:
    source, output = Path(config.input).expanduser(), Path(config.output).expanduser()
    files = image_files(source) if source.is_dir() else [str(source)]
    if not files:
        raise UserError(f"there are no images in {source}")
    refuse_to_replace(output, [source], config.overwrite)
    probabilities = _probabilities(model, files, ModelReading(model, config.pixel_range), runtime)
    output.parent.mkdir(parents=True, exist_ok=True)
    write_csv(output, _rows(files, model.class_names, probabilities))
    print(f"Wrote the classes of {len(files)} image(s) to {output}")


def _probabilities(
    model: models.Classifier, files: list[str], reader: ModelReading, runtime: Runtime
) -> np.ndarray:
    order = classifying_order(model, len(files))
    parts, facts = [], []
    for chunk in decode_files([files[index] for index in order], reader.reading, "Classifying"):
        parts.append(classify(model, chunk.pixels, np.arange(len(chunk.pixels)), runtime))
        facts.append(chunk.facts)
    for note in reader.check("the input", np.concatenate(facts)):
        print(f"Note: {note}")
    return np.concatenate(parts)[order.argsort()]


def _rows(
    files: list[str], names: list[str], probabilities: np.ndarray
) -> Iterator[dict[str, Any]]:
    for file, row in zip(files, probabilities, strict=True):
        yield {"path": file, "label": names[row.argmax()], **probability_cells(names, row)}
