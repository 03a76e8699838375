"""`evaluate` for a classifier: which images are scored, and whether they are new to it."""

from pathlib import Path
from typing import Any

import numpy as np

from domainbed.config import DataConfig, EvaluateConfig
from domainbed.core.errors import UserError
from domainbed.core.files import refuse_to_replace
from domainbed.datasets.groups import NO_GROUPS
from domainbed.datasets.splits import SplitDataset
from domainbed.engine.run_folder import stored_identity
from domainbed.engine.runtime import Runtime
from domainbed.evaluation.class_report import FILES, ClassReport
from domainbed.evaluation.labelled_images import LabelledImages, read_labelled_images
from domainbed.evaluation.novelty import check_groups_are_new, check_images_are_new, seen_by
from domainbed.evaluation.reading import ModelReading
from domainbed.hparams_registry import dataset_hparams, former_values
from domainbed.models import Classifier
from domainbed.runs.image_data import ImageData
from domainbed.runs.resolution import with_dataset


def evaluate_classifier(
    model: Classifier, config: EvaluateConfig, runtime: Runtime
) -> dict[str, Any]:
    sources = [Path(config.input).expanduser()] if config.input else []
    for name in FILES:
        refuse_to_replace(
            config.output_folder / name, [*filter(Path.exists, sources)], config.overwrite
        )
    if sources:
        data, class_names = _given_images(model, config, sources[0]), model.class_names
    else:
        config.refuse("is for the images of --input", "pixel_range")
        splits = _splits_of_the_run(model, config)
        data, class_names = _held_out_images(model, config, splits), splits.dataset.class_names

    report = ClassReport(model, data, class_names, runtime)
    scored = sources[0].resolve().name if sources else "its held-out domains"
    run = Path(config.run_dir[0]).expanduser().resolve().name
    report.save(config.output_folder, f"{run} ({model.args['algorithm']}) on {scored}")
    print(*report.lines(), f"The page is {config.output_folder / 'report.html'}", sep="\n")
    return report.metrics


def _given_images(model: Classifier, config: EvaluateConfig, source: Path) -> LabelledImages:
    runs_own = model.args.get("group_by")
    group_by = config.group_by or (None if runs_own == NO_GROUPS else runs_own)
    reader = ModelReading(model, config.pixel_range)
    data = read_labelled_images(source, model.class_names, reader, group_by)
    try:
        seen = model.seen or seen_by(_splits_of_the_run(model, config))
    except UserError as error:
        if config.copies != "keep":
            raise UserError(
                f"this model does not record the images that it saw, and {error}. "
                "--copies keep scores without that check"
            ) from error
        data.notes.append("NOT CHECKED: the model may have been trained on these images.")
        return data
    check_images_are_new(data, seen, config.copies)
    check_groups_are_new(data, seen, config.paired)
    return data


def _held_out_images(
    model: Classifier, config: EvaluateConfig, splits: SplitDataset
) -> LabelledImages:
    if not splits.test_envs:
        raise UserError("this run held no domain out; pass --input")
    dataset, parts = splits.dataset, splits.by_name
    data = LabelledImages(
        dataset.members(config.group_by) if config.group_by else splits.members,
        [domain.images for domain in dataset.datasets],
        [domain.labels for domain in dataset.datasets],
        {k: np.union1d(parts["test"][k], parts["oracle_validation"][k]) for k in splits.test_envs},
        [],
    )
    if any(map(len, parts["oracle_validation"].values())):
        data.notes.append(
            "Held-out domains are scored whole here. The score that train prints leaves out "
            f"{model.args['holdout_fraction']:.0%} of each, as DomainBed's protocol does."
        )
    if count := sum(map(len, parts["adaptation"].values())):
        data.notes.append(f"The {count} image(s) that were set aside for adaptation are left out.")
    seen = model.seen or seen_by(splits)
    stays_as_published = config.copies == "refuse" and not dataset.HAS_OWN_FILES
    check_images_are_new(data, seen, "keep" if stays_as_published else config.copies)
    check_groups_are_new(data, seen, config.paired or model.args.get("paired", False))
    return data


def _splits_of_the_run(model: Classifier, config: EvaluateConfig) -> SplitDataset:
    """Made again from its settings. One that is newer than the run has its former value."""
    if "test_envs" not in model.args:
        raise UserError("its run has no held-out domains to read again; pass --input")
    flags = DataConfig.flags()
    values = {name: model.args.get(name, flags[name].former) for name in flags if name != "hparams"}
    values["data_dir"] = config.data_dir or values["data_dir"]
    try:
        settings = with_dataset(DataConfig.from_values(values), "evaluate", "classification")
        uda_fraction = model.args.get("uda_holdout_fraction", 0)
        former = former_values(dataset_hparams(settings.dataset))
        hparams = former | model.hparams | {"pixel_range": model.pixel_range or "each_image"}
        splits = ImageData(settings, hparams, uda_fraction).splits
    except UserError as error:
        raise UserError(
            f"the run's data cannot be read ({error}); if it has moved, pass --data_dir"
        ) from error

    run = Path(config.run_dir[0]).expanduser()
    folder = run if run.is_dir() else run.parent
    identity = stored_identity(folder) if (folder / "run.json").exists() else None
    if identity and identity["data_fingerprint"] != splits.dataset.fingerprint():
        raise UserError(f"the data in {settings.data_root} is not what the run was trained on")
    return splits
