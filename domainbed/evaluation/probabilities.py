"""A classifier's probabilities for decoded images."""

from collections.abc import Sequence

import numpy as np
import torch

from domainbed.datasets.base import to_pixels
from domainbed.engine.runtime import Runtime
from domainbed.models import Classifier


def classifying_order(model: Classifier, count: int) -> np.ndarray:
    """A model that reads the rest of its batch needs a sample of the domain, and not one class."""
    if model.algorithm.prediction_batch_size:
        return np.random.default_rng(0).permutation(count)
    return np.arange(count)


@torch.no_grad()
def classify(
    model: Classifier, images: np.ndarray, items: np.ndarray, runtime: Runtime
) -> np.ndarray:
    """[item, class], for these of the images and in this order."""
    channels, pixel_count = model.input_shape[0], images.shape[1] * images.shape[2]
    size = model.algorithm.prediction_batch_size or runtime.inference_batch_size(pixel_count)
    parts = []
    for start in range(0, len(items), size):
        pixels = to_pixels(torch.from_numpy(images[items[start : start + size]]).to(runtime.device))
        if model.takes_pixels:
            pixels = pixels.mean(1, keepdim=True) if channels == 1 else pixels[:, :channels]
        # In double precision, since confident predictions would otherwise tie at 1.
        parts.append(model(pixels.reshape(-1, *model.input_shape)).cpu().double().softmax(1))
    return torch.cat(parts).numpy()


def probability_cells(class_names: Sequence[str], probabilities: np.ndarray) -> dict[str, float]:
    pairs = zip(class_names, probabilities.tolist(), strict=True)
    return {f"p({name})": round(probability, 6) for name, probability in pairs}
