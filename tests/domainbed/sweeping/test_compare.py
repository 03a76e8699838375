import json
import shlex
from pathlib import Path

import pytest

import domainbed
from domainbed import command_launchers
from domainbed.config.compare import CompareConfig
from domainbed.reports import comparison_page
from domainbed.reports.comparison import compare_runs
from domainbed.reports.records import read_runs
from domainbed.runs.classification.features import FeatureInputs
from domainbed.scripts import compare
from domainbed.sweeping.comparing import command, timing
from domainbed.sweeping.comparing.methods import choose_methods, choose_recipe
from domainbed.sweeping.comparing.planning import plan_comparison
from tests.domainbed.reports.test_tables import Page
from tests.domainbed.sweeping.test_checks import run_here
from tests.helpers import as_argv, save_backbone
from tests.results import DOMAINS, write_result, write_segmentation

ERM = [[0.70, 0.60, 0.50], [0.80, 0.70, 0.60], [0.75, 0.65, 0.55]]  # for each trial and domain


def compared(root, failed=(), **gains):
    """Each method's gains over ERM, in points, for each trial. A number stands for every domain."""
    for method, trials in ({"ERM": [0, 0, 0]} | gains).items():
        for trial, gain in enumerate(trials):
            for env, own in enumerate(gain if isinstance(gain, list) else [gain] * 3):
                score = {"acc": ERM[trial][env] + own / 100}
                folder = root / method / f"{trial}{env}"
                write_result(folder, score, method, env, trial, learned_nothing=method in failed)
    return compare_runs({name: read_runs(root / name).runs for name in ("ERM", *gains)}, DOMAINS)


def test_a_steady_gain_wins_over_a_larger_noisy_one(tmp_path):
    comparison = compared(tmp_path, Steady=[2, 3, 4], Noisy=[20, -5, 9], Worse=[-1, -1, -2])
    values = comparison_page.as_values(comparison)
    assert values["recommended"] == "Steady"
    steady = values["methods"]["Steady"]
    assert (steady["mean"], steady["worst"]) == pytest.approx((0.68, 0.58))
    margin = 4.3027 * 0.01 / 3**0.5
    gain = {"mean": 0.03, "low": 0.03 - margin, "high": 0.03 + margin}
    assert steady["gain_over_trials"] == pytest.approx(gain, abs=1e-5)
    first, second = values["verdict"]
    assert first.startswith("Use Steady. It beats ERM by 3.0 points")
    assert "58.0% on its worst, west. That is optimistic" in second


def test_a_gain_on_one_domain_promises_nothing_for_others(tmp_path):
    verdict = compared(tmp_path, Narrow=[[0, 0, 30], [0, 0, 31], [0, 1, 30]]).verdict()
    assert verdict[0].startswith("Use Narrow.")
    assert "too unlike in their gains" in verdict[1]


def test_when_nothing_beats_erm_the_page_says_so(tmp_path):
    gains = {"Noisy": [20, -5, 9], "Lucky": [5, 5, 6], "Once": [3], "Partial": [[9, 9]]}
    comparison = compared(tmp_path, failed=["Lucky"], **gains)
    assert comparison.best.method == "ERM"
    text = Page(comparison_page.as_page(comparison, ("Next:", "train <b>"), [])).texts
    assert "train <b>" in text
    for sentence in (
        "Nothing beats ERM",
        "Noisy is 8.0 points ahead",
        "do not rely on: Lucky",
        "want of a whole trial: Partial",
    ):
        assert sentence in " ".join(text)


def test_segmenters_are_also_compared_organ_by_organ(tmp_path):
    methods = {"UNet": [0.5, 0.6, 0.7], "DANN_UNet": [0.6, 0.7, 0.8]}
    for name, scores in methods.items():
        write_segmentation(tmp_path / name, {"bladder": scores, "rectum": scores}, name)
    comparison = compare_runs({name: read_runs(tmp_path / name).runs for name in methods}, ["east"])
    assert comparison.verdict()[0].startswith("One trial cannot show")
    text = Page(comparison_page.as_page(comparison, ("", ""), [])).texts
    assert {"HD95 of each organ", "Dice: difference from UNet", "rectum"} <= set(text)


def test_each_hyperparameter_goes_to_the_methods_that_have_it():
    given = {"mbdg_gamma": 0.1, "translated_fraction": 0.3, "translator": "stain", "swad": True}
    methods = choose_methods("ImageFolder", (), {"lr": 0.1}, given)
    assert {method.name: method.hparams.keys() - {"lr", "swad"} for method in methods} == {
        "ERM": set(),
        "ERM with translated images": {"translator", "translated_fraction"},
        "MBDG": {"translator", "mbdg_gamma"},
        "CORAL": set(),
        "GroupDRO": set(),
    }
    with pytest.raises(domainbed.UserError, match="did you mean 'mbdg_gamma'"):
        choose_methods("ImageFolder", (), {}, {"mbdg_gama": 0.1})


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize("dataset", ["ImageFolder", "Volumes"])
def test_every_default_reaches_a_method(dataset, on_gpu):
    defaults = choose_recipe(dataset, on_gpu, {}).hparams
    methods = choose_methods(dataset, (), defaults, {})
    assert defaults.keys() <= {name for method in methods for name in method.hparams}


@pytest.fixture
def flags(tree, tmp_path, monkeypatch):
    monkeypatch.setitem(command_launchers.REGISTRY, "local", run_here)
    monkeypatch.setattr(timing, "_SECONDS_TO_MEASURE", 0)
    hparams = {"backbone": save_backbone(tmp_path / "backbone"), "batch_size": 4}
    places = {"data_dir": tree, "output_dir": tmp_path / "my comparison"}
    return places | {"hparams": hparams, "steps": 3, "n_trials": 2, "algorithms": "MBDG"}


def test_from_a_folder_of_images_to_the_final_model(flags, tree, capsys, monkeypatch):
    for path in tree.glob("*/tall/[0-3].png"):
        path.unlink()
    bills, computed, compute = [], [], FeatureInputs._compute
    monkeypatch.setattr(
        timing, "FeatureBill", lambda kind=timing.FeatureBill: bills.append(kind()) or bills[0]
    )

    def counting(self, env, view, items):
        computed.extend([] if isinstance(self, timing.PlaceholderFeatures) else items)
        return compute(self, env, view, items)

    monkeypatch.setattr(FeatureInputs, "_compute", counting)
    compare.main(as_argv(flags | {"test_envs": ["east", "west"], "translators": "colour"}))
    output, root = capsys.readouterr().out, flags["output_dir"]
    assert output.index("Expected time: about") < output.index("About to launch 12 job(s)")
    assert sum(map(len, bills[0].missing.values())) == len(computed)  # the estimate counts them
    assert not list(root.rglob("*.pkl"))

    values = json.loads((root / "comparison.json").read_text())
    assert values["metric"] == "balanced_acc"
    runs = [run for run in read_runs(root).runs if run.algorithm == "MBDG"]
    scores = [own["balanced_acc"] for run in runs for own in run.summary["test"].values()]
    assert values["methods"]["MBDG"]["mean"] == pytest.approx(sum(scores) / 4)
    assert values["final_command"] in Page((root / "comparison.html").read_text("utf-8")).texts

    run_here([values["final_command"]])
    final = Path(shlex.split(values["final_command"].split("--output_dir")[1])[0])
    assert json.loads((final / "summary.json").read_text())["test"] == {}
    monkeypatch.setitem(command_launchers.REGISTRY, "local", pytest.fail)
    assert domainbed.compare(**flags, test_envs=["east", "west"], translators="colour") == values


def test_days_of_work_need_a_yes(flags, monkeypatch):
    monkeypatch.setattr(command, "expected_seconds", lambda *arguments: 3 * 86_400)
    monkeypatch.setattr("sys.stdin.readline", lambda: "", raising=False)
    with pytest.raises(domainbed.UserError, match="not confirmed"):
        compare.main(as_argv(flags))
    assert not flags["output_dir"].exists()


def test_a_domain_without_labels_is_refused(scans, tmp_path):
    for mask in scans.glob("cbct/labels/*"):
        mask.unlink()
    flags = {"data_dir": scans, "output_dir": tmp_path / "out", "test_envs": "cbct"}
    with pytest.raises(domainbed.UserError, match="cbct has no labels"):
        plan_comparison(CompareConfig.from_values(flags | {"hparams": {"unet_levels": 2}}), False)
