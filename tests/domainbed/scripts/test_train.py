import json

import pytest
import torch
from PIL import Image

import domainbed
from benchmarks.inputs import switching_at
from domainbed.datasets.base import to_pixels
from domainbed.engine.steps import Stepper
from domainbed.model_selection import training_domain_validation
from domainbed.runs.classification import plan
from domainbed.runs.munit.run import probe_pixels
from munit import load_config
from munit.translator import load_generators
from tests.helpers import (
    CLASSIFIERS,
    prepare_run,
    read_records,
    run_train,
    with_hparams,
)

QUICK = {"dataset": "Debug28", "steps": 2, "hparams": {"cnn_width": 8, "batch_size": 4}}


@pytest.mark.draws
def test_the_run_folder_is_domainbeds(tmp_path, capsys):
    flags = QUICK | {"steps": 6, "checkpoint_freq": 4, "save_model_every_checkpoint": True}
    summary = run_train(tmp_path, **flags, algorithm="erm", test_env=1, uda_holdout_fraction=0.5)
    records = read_records(tmp_path)
    assert [record["step"] for record in records] == [0, 4, 5]
    assert list(records[0]) == [
        *("args", "env0_in_acc", "env0_out_acc", "env0_uda_acc", "env1_in_acc", "env1_out_acc"),
        *("env2_in_acc", "env2_out_acc", "epoch", "hparams", "loss", "mem_gb", "step", "step_time"),
    ]
    assert records[1]["epoch"] == pytest.approx(4 / (7 / 4))
    assert records[0]["args"]["algorithm"] == "ERM"
    assert records[0]["args"]["test_envs"] == [1]
    assert (tmp_path / "done").read_text() == "done"
    assert json.loads((tmp_path / "summary.json").read_text()) == summary
    assert (tmp_path / "out.txt").read_text() == capsys.readouterr().out
    assert {path.name for path in tmp_path.glob("model_step*")} == {
        f"model_step{step}.pkl" for step in (0, 4, 5)
    }
    model = torch.load(tmp_path / "model.pkl")
    assert (model["model_input_shape"], model["model_num_domains"]) == ((3, 28, 28), 2)
    assert {"featurizer.conv1.weight", "network.1.bias"} < set(model["model_dict"])
    Image.open(tmp_path / "curves.png").verify()


@pytest.mark.parametrize("algorithm", CLASSIFIERS)
def test_every_classifier_trains_on_real_digits_and_reloads(
    on_tree, digit_tree, tmp_path, algorithm
):
    flags = on_tree | {"data_dir": digit_tree, "algorithm": algorithm, "steps": 3}
    if not algorithm.startswith("MBD"):
        del flags["hparams"]["mbdg_config_path"]
    run = prepare_run(tmp_path / "run", **with_hparams(flags, **switching_at(1, algorithm)))
    summary = run.execute()
    model, split = domainbed.load(tmp_path / "run"), run.data.in_splits[2]
    logits = model(to_pixels(torch.tensor(run.data.dataset[2].images[split.items])))
    accuracy = (logits.argmax(1).numpy() == run.data.labels(split)).mean()
    assert summary["test"] == {"west": {"acc": accuracy}}


@pytest.mark.parametrize("algorithm", ["DANN", "CDANN", "CORAL", "MMD"])
def test_adaptation_reads_the_targets_images_and_never_its_labels(tmp_path, algorithm):
    flags = QUICK | {
        "algorithm": algorithm,
        "task": "domain_adaptation",
        "uda_holdout_fraction": 0.5,
    }

    def weights_after(change):
        run = prepare_run(tmp_path, **flags)
        change(run.data.dataset[0])
        list(map(Stepper(task := run.start()), range(3)))
        return task.algorithm.featurizer.conv1.weight

    plain = weights_after(lambda target: None)
    assert weights_after(lambda target: target.labels.fill(0)).equal(plain)
    assert not weights_after(lambda target: target.images.fill(0)).equal(plain)


@pytest.mark.parametrize("algorithm", ["ERM", "MBDG"])
def test_the_selected_model_reloads_and_gives_the_reported_score(on_tree, tmp_path, algorithm):
    run = prepare_run(
        tmp_path / "run", **on_tree | {"algorithm": algorithm, "translated_validation": True}
    )
    summary, records = run.execute(), read_records(tmp_path / "run")

    rules = {"training-domain validation": "out_acc", "translated validation": "out_translated_acc"}
    assert summary["selection"] == list(rules)[algorithm != "ERM"]
    assert summary["other_rules"][0]["selection"] == list(rules)[algorithm == "ERM"]
    key = rules[summary["selection"]]
    loss = key.replace("acc", "loss")  # it breaks ties
    scores = [
        (r[f"env0_{key}"] + r[f"env1_{key}"], -r[f"env0_{loss}"] - r[f"env1_{loss}"])
        for r in records
    ]
    assert summary["step"] == records[scores.index(max(scores))]["step"]

    model, split = domainbed.load(tmp_path / "run"), run.data.in_splits[2]
    logits = model(to_pixels(torch.tensor(run.data.dataset[2].images[split.items])))
    accuracy = (logits.argmax(1).numpy() == run.data.labels(split)).mean()
    assert summary["test"] == {"west": {"acc": accuracy}}
    assert (model.step, model.class_names) == (summary["step"], ["flat", "tall"])
    assert domainbed.load(tmp_path / "run", "last").step == 5


def test_ties_go_to_the_earlier_step():
    records = [{"step": n, "env1_out_acc": score} for n, score in enumerate([0.1, 0.5, 0.5])]
    assert training_domain_validation([1]).select(records)["step"] == 1


def test_only_training_in_splits_are_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "TRAINING_SPLIT_SAMPLE", 2)
    for flags, expected in (({}, [13, 3, 2, 3]), ({"full_train_eval": True}, [13, 3, 13, 3])):
        scored = prepare_run(tmp_path, **QUICK | flags).start().scored
        assert [len(item.split) for item in scored.values()][:4] == expected


def test_translation_happens_in_pixel_space(on_tree, tmp_path):
    task = prepare_run(tmp_path, **on_tree).start()
    task.inputs.translator.generator.network.forward = lambda pixels, style: 1 - pixels
    pixels = torch.rand(2, 3, 16, 16)
    translated = task.inputs.translate(task.inputs.preprocessing.from_pixels(pixels))
    torch.testing.assert_close(translated, task.inputs.preprocessing.from_pixels(1 - pixels))


def test_outside_algorithms_get_unlabeled_images_only_under_adaptation(tmp_path):
    algorithm = "tests.outside_algorithms:CountsUnlabeled"
    for task, count in (("domain_generalization", 0), ("domain_adaptation", 4)):
        run_train(
            tmp_path / task, **QUICK, algorithm=algorithm, task=task, uda_holdout_fraction=0.5
        )
        assert read_records(tmp_path / task)[0]["unlabeled"] == count


@pytest.mark.slow
def test_mbdg_runs_on_224_px_images_with_a_resnet(tmp_path):
    flags = with_hparams(QUICK, resnet18=True, pretrained=False, batch_size=1)
    summary = run_train(
        tmp_path, **flags | {"dataset": "Debug224", "algorithm": "MBDG", "steps": 1}
    )
    assert summary["backbone"] == "resnet18.tv_in1k"


def test_a_finished_run_only_repeats_its_result(tmp_path):
    summary, before = run_train(tmp_path, **QUICK), (tmp_path / "results.jsonl").read_bytes()
    assert run_train(tmp_path, **QUICK) == summary
    assert (tmp_path / "results.jsonl").read_bytes() == before


@pytest.mark.slow
def test_on_the_embedded_task_mbdg_reads_the_shape_and_erm_the_colour(tmp_path):
    run = prepare_run(tmp_path / "mbdg", algorithm="MBDG")
    assert run.execute()["test"]["-90%"]["acc"] >= 0.62
    generators, _ = load_generators(run.munit.model_path, load_config(run.munit.config_path))
    assert generators.find_pixel_range(probe_pixels(run.data)) == "[0, 1]"
    assert run_train(tmp_path / "erm", algorithm="ERM")["test"]["-90%"]["acc"] < 0.25
