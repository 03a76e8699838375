"""Writing a table of classes for the user's images."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from domainbed import models
from domainbed.config import PredictConfig
from domainbed.core.errors import UserError
from domainbed.core.files import refuse_to_replace
from domainbed.datasets.base import to_pixels
from domainbed.datasets.cache import decode_files
from domainbed.datasets.folders import image_files
from domainbed.engine.runtime import Runtime
from domainbed.reports.spreadsheets import write_csv


def write_classes(model: models.Classifier, config: PredictConfig, runtime: Runtime) -> None:
    source, output = Path(config.input).expanduser(), Path(config.output).expanduser()
    if not model.takes_pixels or model.input_shape[1] != model.input_shape[2]:
        raise UserError("this model's dataset prepares its own inputs; use domainbed.load instead")
    files = image_files(source) if source.is_dir() else [str(source)]
    if not files:
        raise UserError(f"there are no images in {source}")
    refuse_to_replace(output, [source], config.overwrite)
    output.parent.mkdir(parents=True, exist_ok=True)
    write_csv(output, _rows(files, model.class_names, _probabilities(model, files, runtime)))
    print(f"Wrote the classes of {len(files)} image(s) to {output}")


@torch.no_grad()
def _probabilities(model: models.Classifier, files: list[str], runtime: Runtime) -> np.ndarray:
    channels, side, _ = model.input_shape
    order, context = np.arange(len(files)), model.algorithm.prediction_batch_size
    if context:  # a batch should be a sample of the domain, and not one class's folder
        order = np.random.default_rng(0).permutation(order)
    parts = []
    for _, images in decode_files([files[index] for index in order], side, "Classifying"):
        for batch in torch.from_numpy(images).split(
            context or runtime.inference_batch_size(side**2)
        ):
            pixels = to_pixels(batch.to(runtime.device))
            pixels = pixels.mean(1, keepdim=True) if channels == 1 else pixels[:, :channels]
            parts.append(model(pixels).softmax(1))
    return torch.cat(parts).cpu().numpy()[order.argsort()]


def _rows(
    files: list[str], names: list[str], probabilities: np.ndarray
) -> Iterator[dict[str, Any]]:
    for file, row in zip(files, probabilities, strict=True):
        by_class = {f"p({name})": round(p, 6) for name, p in zip(names, row.tolist(), strict=True)}
        yield {"path": file, "label": names[row.argmax()], **by_class}
