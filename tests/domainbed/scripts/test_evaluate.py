import csv
import json
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image

import domainbed
from domainbed.evaluation import class_metrics, class_report
from domainbed.scripts import evaluate as command
from tests.helpers import command_refusal, make_image_tree, refusal

TINY = {"image_size": 16, "cnn_width": 8, "batch_size": 4, "lr": 0.01}


def train(folder, data, **flags):
    flags = {"dataset": "ImageFolder", "test_envs": "west", "steps": 4, "hparams": TINY} | flags
    return domainbed.train(data_dir=data, output_dir=folder, device="cpu", **flags)


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_manifest(root, patient):
    files = sorted(path.relative_to(root) for path in root.glob("*/*/*.png"))
    rows = [f"{file},{file.parts[1]},{file.parts[0]},{patient(file)}" for file in files]
    (root / "list.csv").write_text("\n".join(["path,label,domain,Patient ID", *rows]))
    return root / "list.csv"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run on a manifest, with two images of each class for each patient."""
    root = tmp_path_factory.mktemp("trained")
    data = make_image_tree(root / "data")
    manifest = write_manifest(data, lambda file: f"{file.parts[0]}{int(file.stem) // 2}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(root / "cache"))
        train(root / "run", manifest, dataset="Manifest", selection_metric="auroc")
    return root


@pytest.fixture(autouse=True)
def quick(request, monkeypatch):
    monkeypatch.setattr(class_metrics, "RESAMPLES", 50)
    if "page" not in request.node.name:
        monkeypatch.setattr(class_report, "render_evaluation", lambda *args: "")


@pytest.fixture
def evaluate(trained, tmp_path):
    defaults = {"run_dir": trained / "run", "output": tmp_path / "scores", "overwrite": True}
    return lambda **flags: domainbed.evaluate(**defaults | flags)


def test_a_run_lists_its_splits_with_each_patient_in_one(trained):
    rows = read_csv(trained / "run/splits.csv")
    assert (list(rows[0]), len(rows)) == (["path", "domain", "group", "split"], 48)
    assert len({(row["group"], row["split"]) for row in rows}) == 12
    assert {row["split"] for row in rows} == {"train", "validation", "test", "oracle_validation"}


def test_the_held_out_images_score_as_they_did_in_training(trained, evaluate, tmp_path):
    metrics = evaluate()
    assert metrics == json.loads((tmp_path / "scores/metrics.json").read_text())
    assert list(metrics) == ["all", "west"]
    assert (metrics["west"]["images"], metrics["west"]["groups"]) == (16, 4)
    rows = read_csv(tmp_path / "scores/predictions.csv")
    assert metrics["all"]["acc"] == np.mean([row["label"] == row["predicted"] for row in rows])

    tested = [row["path"] for row in read_csv(trained / "run/splits.csv") if row["split"] == "test"]
    lines = [f"{row['path']},{row['label']}" for row in rows if row["path"] in tested]
    (tmp_path / "tested.csv").write_text("\n".join(["path,label", *lines]))
    expected = json.loads((trained / "run/summary.json").read_text())["test"]["west"]
    found = evaluate(input=tmp_path / "tested.csv")["tested"]
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_classes_are_matched_by_name_in_every_layout(trained, evaluate, tmp_path):
    whole = evaluate()["all"]
    shutil.copytree(trained / "data/west", tmp_path / "new/site")
    for source in (tmp_path / "new", tmp_path / "new/site"):
        assert evaluate(input=source)["site"]["auroc"] == whole["auroc"]

    shutil.rmtree(tmp_path / "new/site/flat")
    (tmp_path / "new/site/tall").rename(tmp_path / "new/site/Tall")
    recall = evaluate(input=tmp_path / "new/site")["all"]["recall"]
    assert recall == {"flat": None, "tall": whole["recall"]["tall"]}
    (tmp_path / "new/site/Tall").rename(tmp_path / "new/site/tal")
    with pytest.raises(domainbed.UserError, match="unknown class 'tal'; did you mean 'tall'"):
        evaluate(input=tmp_path / "new/site")


@pytest.mark.parametrize("split", ["train", "validation"])
def test_an_image_that_the_run_saw_is_not_scored_as_new(trained, evaluate, tmp_path, split):
    seen = next(row for row in read_csv(trained / "run/splits.csv") if row["split"] == split)
    new = shutil.copytree(trained / "data/west", tmp_path / "new")
    Image.open(seen["path"]).save(new / "flat/renamed.tif")
    alone = shutil.copy(trained / "run/model.pkl", tmp_path)
    message = command_refusal(command, run_dir=alone, input=new, output=tmp_path / "scores")
    assert "renamed.tif. Pass --copies drop" in message
    assert not (tmp_path / "scores").exists()
    assert evaluate(input=new, copies="drop")["all"]["images"] == 16
    assert evaluate(input=new, copies="keep")["all"]["notes"][0].startswith("NOT NEW: 1 image")


def test_new_images_of_a_training_patient_need_paired(trained, evaluate, tmp_path):
    shutil.copytree(trained / "data/west", tmp_path / "new/site")
    manifest = write_manifest(tmp_path / "new", lambda file: "EAST1")
    with pytest.raises(domainbed.UserError, match=r"EAST1. Pass --paired"):
        evaluate(input=manifest)
    assert evaluate(input=manifest, paired=True)["all"]["notes"][0].startswith("Paired")


def test_a_model_without_a_record_is_checked_against_its_runs_data(trained, evaluate, tmp_path):
    content = torch.load(trained / "run/model.pkl")
    del content["seen"]
    content["args"]["data_dir"] = "moved/list.csv"
    torch.save(content, old := tmp_path / "model.pkl")
    with pytest.raises(domainbed.UserError, match="if it has moved, pass --data_dir"):
        evaluate(run_dir=old, input=trained / "data")
    with pytest.raises(domainbed.UserError, match="there are 32 image"):
        evaluate(run_dir=old, input=trained / "data", data_dir=trained / "data/list.csv")


def test_other_data_in_the_runs_place_and_earlier_results_are_refused(trained, evaluate, tmp_path):
    changed = shutil.copytree(trained / "data", tmp_path / "changed")
    Image.new("RGB", (20, 20)).save(changed / "west/flat/0.png")
    with pytest.raises(domainbed.UserError, match="not what the run was trained on"):
        evaluate(data_dir=changed / "list.csv")
    evaluate()
    with pytest.raises(domainbed.UserError, match="exists"):
        evaluate(overwrite=False)


def test_the_page_shows_mistakes_and_keeps_names_as_text(trained, evaluate, tmp_path):
    for name in ("<b>site", "all"):
        for label in ("flat", "tall"):  # under both labels, so that there must be mistakes
            shutil.copytree(trained / "data/west/flat", tmp_path / "new" / name / label)
    assert list(evaluate(input=tmp_path / "new")) == ["all", "<b>site", "all (domain)"]
    page = (tmp_path / "scores/report.html").read_text("utf-8")
    assert "&lt;b&gt;site" in page
    assert "<b>site" not in page
    assert page.count("data:image/png") == 3 + 16


def test_a_deep_models_range_is_used_by_predict_and_evaluate(evaluate, tree, tmp_path):
    for path in tree.glob("*/*/*.png"):
        Image.fromarray(np.array(Image.open(path))[..., 0].astype(np.uint16) * 16).save(path)
    train(run := tmp_path / "run", tree)
    assert domainbed.load(run).pixel_range == (0, 4096)
    found = []
    for flags in ({}, {"input": tree / "west"}):
        evaluate(run_dir=run, **flags)
        found.append([row["p(flat)"] for row in read_csv(tmp_path / "scores/predictions.csv")])
    domainbed.predict(run_dir=run, input=tree / "west", output=tmp_path / "classes.csv")
    assert found[0] == found[1] == [row["p(flat)"] for row in read_csv(tmp_path / "classes.csv")]

    def rescale(paths, factor):
        for path in paths:
            Image.fromarray(np.array(Image.open(path)) * np.uint16(factor)).save(path)

    flags = {"run_dir": run, "input": tree / "west", "output": tmp_path / "deeper.csv"}
    rescale(sorted(tree.glob("west/tall/*"))[:4], 16)
    with pytest.raises(domainbed.UserError, match="range of 0 to 4096; pass --pixel_range"):
        domainbed.predict(**flags)
    rescale([*tree.glob("west/flat/*"), *sorted(tree.glob("west/tall/*"))[4:]], 16)
    with pytest.raises(domainbed.UserError, match="west has values of about"):
        evaluate(run_dir=run, input=tree / "west")
    with pytest.raises(domainbed.UserError, match="a rising pair"):
        domainbed.predict(**flags, pixel_range=[9, 1])
    domainbed.predict(**flags, pixel_range=[0, 65536])
    assert [row["p(flat)"] for row in read_csv(tmp_path / "deeper.csv")] == found[0]
    metrics = evaluate(run_dir=run, input=tree / "west", pixel_range="model")
    assert "unlike the training images" in metrics["all"]["notes"][0]


def test_train_refuses_leaks_and_labels_what_it_was_allowed(tree, tmp_path):
    shutil.copy(tree / "west/flat/0.png", tree / "east/flat/9.png")
    flags = {"dataset": "ImageFolder", "data_dir": tree, "test_envs": "west", "hparams": TINY}
    assert "9.png. Pass --copies drop" in refusal(tmp_path / "run", **flags)
    flags |= {"copies": "drop"}
    assert "Pass --paired" in refusal(tmp_path / "run", **flags, group_by=r"\d")
    assert "east cannot be split" in refusal(tmp_path / "run", **flags, group_by=r"^\w+")
    summary = train(tmp_path / "run", tree, copies="drop", group_by=r"\d", paired=True)
    assert (summary["paired"], summary["copies_left_out"]) == (True, 1)
    assert summary["notes"][0].startswith("Paired: 8")


def test_a_failed_write_leaves_nothing_in_the_way_of_the_next_try(evaluate, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(class_report, "write_json", Mock(side_effect=OSError(28, "No space left")))
        with pytest.raises(domainbed.UserError, match=r"No space left.*metrics.json"):
            evaluate()
    assert not any((tmp_path / "scores").iterdir())
    assert evaluate(overwrite=False)["all"]["images"] == 16
