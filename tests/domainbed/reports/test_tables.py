import csv
import json
import re
import shlex
from html.parser import HTMLParser
from random import Random

import pytest

from domainbed.core import catalog
from domainbed.lib.reporting import get_grouped_records, load_records
from domainbed.model_selection import (
    IIDAccuracySelectionMethod,
    LeaveOneOutSelectionMethod,
    OracleSelectionMethod,
)
from domainbed.reports.records import read_runs
from domainbed.reports.search import find_searches
from domainbed.scripts import collect_results, list_top_hparams
from tests.helpers import GOLDEN


def write_run(root, scores, env=0, summary=None, done=True, hparams=None, given=None, **args):
    """`scores` holds (validation, test) for each step. All numbers are invented."""
    folder = root / f"run{len(list(root.glob('run*')))}"
    folder.mkdir(parents=True)
    defaults = {"dataset": "Debug28", "algorithm": "ERM", "steps": None, "seed": 0}
    args = defaults | {"test_envs": [env], "trial_seed": 0, "hparams_seed": 0} | args
    if given:
        args["hparams"], hparams = json.dumps(given), (hparams or {}) | given
    with (folder / "results.jsonl").open("w") as results:
        for step, (validation, test) in enumerate(scores):
            record = {"step": step, "args": args, "hparams": hparams or {}}
            for other in range(3):
                for split in ("in", "out", *(["out_translated"] if summary else [])):
                    record[f"env{other}_{split}_acc"] = test if other == env else validation
            print(json.dumps(record, sort_keys=True), file=results)
    if summary:
        (folder / "run.json").touch()
        (folder / "summary.json").write_text(json.dumps(summary))
    if done:
        (folder / "done").touch()
    return folder


def translated(fingerprint="a", recipe="small", **more):
    translator = {"fingerprint": fingerprint, "path": "absent/model.pt"}
    return {"translator": translator, "fixed_inputs": {"translator": recipe}} | more


def collect(root, capsys, *flags):
    collect_results.main(["--input_dir", str(root), *flags])
    return capsys.readouterr().out


def rows(text, title="training-domain"):
    table = next(part for part in text.split("--------")[1:] if title in part.splitlines()[0])
    cells = [re.split(r"  +", line) for line in table.strip().splitlines()[2:]]
    return {row[0]: row[1:] for row in cells if len(row) > 1}


@pytest.fixture
def golden(tmp_path):
    for line in (GOLDEN / "sweep/records.jsonl").read_text().splitlines():
        (folder := tmp_path / json.loads(line)["args"]["output_dir"]).mkdir(
            parents=True, exist_ok=True
        )
        (folder / "done").touch()
        with (folder / "results.jsonl").open("a") as results:
            print(line, file=results)
    return GOLDEN / "sweep"


def test_golden_selections(golden, tmp_path):
    methods = ("training_domain", "leave_one_out", "oracle")
    expected = {
        (
            method,
            g["dataset"],
            g["algorithm"],
            catalog.DOMAINS[g["dataset"]][g["test_env"]],
            g["trial_seed"],
        ): g[method]
        for g in json.loads((golden / "selected.json").read_text())
        for method in methods
        if g[method] is not None
    }
    searches = find_searches(read_runs(tmp_path))
    ours = {
        (s.method, s.dataset, s.row, s.domain, s.trial[0]): s.winner.score.test for s in searches
    }
    assert ours == expected


def test_golden_cells(golden, tmp_path, capsys):
    text, compared = collect(tmp_path, capsys), 0
    for table in (golden / "results.txt").read_text().split("-------- Dataset: ")[1:]:
        title, _, *lines = table.split("\n\n")[0].splitlines()
        ours = rows(text, title.removesuffix(")"))
        for row, *cells in (re.split(r"  +", line.strip()) for line in lines):
            # We add the number of trials and a Worst column, and give one trial no error.
            plain = [re.sub(r" \(\d\)", "", c.replace(" (1)", " +/- 0.0")) for c in ours[row][:-1]]
            assert plain == cells
            compared += 1
    assert compared == 3 * 2 * 2


def test_cells_by_hand(tmp_path, capsys):
    write_run(tmp_path, [(0.5, 0.1), (0.6, 0.2), (0.6, 0.9)])
    write_run(tmp_path, [(0.6, 0.4)], hparams_seed=1)  # a tie goes to the larger seed
    write_run(tmp_path, [(0.9, 0.9)], hparams_seed=2, done=False)
    torn = write_run(tmp_path, [(0.1, 0.6)], trial_seed=1) / "results.jsonl"
    torn.write_text(torn.read_text() + '{"step": 1, "en')
    write_run(tmp_path, [(0.1, 0.3)], env=1)
    assert rows(collect(tmp_path, capsys))["ERM"] == ["50.0 +/- 7.1 (2)", "30.0 (1)", "X", "X", "X"]
    write_run(tmp_path, [(0.1, 0.7)], env=2)
    text = collect(tmp_path, capsys)
    assert rows(text)["ERM"][3:] == ["50.0", "30.0"]
    assert "1 unfinished run(s) left out" in text
    assert "line 2 of" in text
    assert "oracle: uses test data" in text
    assert (tmp_path / "results.txt").read_text() == text

    list_top_hparams.main(
        [
            "--input_dir",
            str(tmp_path),
            *["--dataset", "debug28", "--algorithm", "erm", "--test_env", "0"],
        ]
    )
    assert re.search(
        r"val 0.6000  test 0.4000.*\n.*test 0.2000.*\n.*--hparams_seed 1", capsys.readouterr().out
    )


def test_averages_use_only_trials_that_have_every_domain(tmp_path, capsys):
    for dataset in ("Debug28", "Debug224"):
        for env in range(3):
            write_run(tmp_path, [(0.5, 0.2)], env, dataset=dataset)
    write_run(tmp_path, [(0.5, 1.0)], trial_seed=1)
    averages = rows(collect(tmp_path, capsys), "Averages, model selection method: training")
    assert averages == {"ERM": ["20.0 (1)", "20.0 (1)", "20.0"]}


def test_other_conditions_get_their_own_rows(tmp_path, capsys):
    write_run(tmp_path, [(0.5, 0.1)], steps=1)
    write_run(tmp_path, [(0.5, 0.2)], steps=9)
    write_run(tmp_path, [(0.5, 0.3)], steps=1, hparams={"resnet18": True})
    write_run(tmp_path, [(0.5, 0.4)], summary={"fixed_inputs": {"data": "abc"}})
    assert {row: cells[0] for row, cells in rows(collect(tmp_path, capsys)).items()} == {
        "ERM [code=DomainBed, steps=1]": "10.0 (1)",
        "ERM [code=DomainBed, steps=9]": "20.0 (1)",
        "ERM [code=DomainBed, backbone=resnet18, steps=1]": "30.0 (1)",
        "ERM [code=ours, data=abc, steps=1]": "40.0 (1)",
    }


def test_other_seeds_are_repeats_and_split_by_stops_the_choice(tmp_path, capsys):
    for seed, lr, test in ((0, 1, 0.2), (1, 1, 0.4), (1, 1, 0.4), (0, 2, 0.9)):
        write_run(tmp_path, [(1 / lr, test)], seed=seed, hparams={"lr": lr})
    assert rows(collect(tmp_path, capsys))["ERM"][0] == "30.0 +/- 7.1 (2)"
    assert rows(collect(tmp_path, capsys, "--split_by", "lr"))["ERM [lr=2]"][0] == "90.0 (1)"


def test_an_ablation_gets_its_rows_and_a_table_says_what_it_chose_among(tmp_path, capsys):
    for lr, test in ((0.1, 0.3), (0.01, 0.2)):
        write_run(tmp_path, [(lr, test)], given={"lr": lr}, hparams={"flip": True})
        write_run(tmp_path, [(2 * lr, 2 * test)], given={"lr": lr, "flip": False})
    for seed in range(3):  # a switch that was drawn is part of the search
        write_run(
            tmp_path, [(0.5, 0.1)], algorithm="IRM", hparams_seed=seed, hparams={"flip": seed > 0}
        )
    text = collect(tmp_path, capsys)
    assert {row: cells[0] for row, cells in rows(text).items()} == {
        "ERM [flip=false]": "60.0 (1)",
        "ERM [flip=true]": "30.0 (1)",
        "IRM": "10.0 (1)",
    }
    assert "ERM [flip=true] is the best of 2 settings of lr (0.01, 0.1)." in text
    assert "IRM is the best of 3 settings of a random search." in text
    text = collect(tmp_path, capsys, "--choose_among", "flip", "--format", "csv")
    assert "the best of 4 settings of flip (false, true), lr (0.01, 0.1)" in text


def test_runs_that_domainbed_appended_to_one_file_are_told_apart(tmp_path, capsys):
    attempts = [
        write_run(tmp_path / "parts", scores, env)
        for env, scores in [
            (0, [(0.9, 0.1), (0.5, 0.1)]),
            (0, [(0.5, 0.1), (0.6, 0.8)]),  # the same again
            (1, [(0.5, 0.1), (0.6, 0.7)]),
            (1, [(0.9, 0.2)]),  # these two were interrupted
            (2, [(0.9, 0.2)]),
        ]
    ]
    results = write_run(tmp_path / "all", []) / "results.jsonl"
    results.write_text("".join((folder / results.name).read_text() for folder in attempts))
    text = collect(tmp_path / "all", capsys)
    assert rows(text)["ERM"][:3] == ["80.0 (1)", "70.0 (1)", "X"]
    assert "holds 5 runs in one file; 3 left out" in text


def test_links_in_a_circle_and_lines_that_are_no_records_do_no_harm(tmp_path):
    results = write_run(tmp_path, [(0.5, 0.1)]) / "results.jsonl"
    results.write_text(results.read_text() + "[" * 2000 + "\n[1]\n")
    for name in "ab":
        (results.parent / name).symlink_to(tmp_path)
    collection = read_runs(tmp_path)
    assert (len(collection.runs), len(collection.notes)) == (1, 2)


def test_translated_scores_are_never_ranked_across_translators(tmp_path, capsys):
    write_run(tmp_path, [(0.5, 0.1)], summary=translated())
    write_run(tmp_path, [(0.9, 0.2)], summary=translated("b", "large"), hparams_seed=1)
    write_run(tmp_path, [(0.9, 0.3)], summary=translated("c", "large"), hparams_seed=2)
    text = collect(tmp_path, capsys)
    assert rows(text, "translated") == {"ERM [translator=small]": ["10.0 (1)", *"XXXX"]}
    assert "had different translators" in text


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def test_users_names_stay_text_in_every_format(tmp_path, capsys):
    name = r"=<b>50% & $\x_$|'"
    summary = translated(domains=dict.fromkeys([name, "_b", "c"], 9))
    for lr in (1, 100):
        write_run(tmp_path, [(0.5, 0.1)], summary=summary, data_dir=name, hparams={"lr": lr})
    assert r"=\textless{}b\textgreater{}50\% \& \$\textbackslash{}x\_\$\textbar{}'" in collect(
        tmp_path, capsys, "--latex"
    )
    assert r"=\<b\>50% \& \$\\x\_\$\|'" in collect(tmp_path, capsys, "--format", "markdown")
    cells = csv.DictReader(collect(tmp_path, capsys, "--format", "csv", "--html").splitlines())
    assert next(cells)["domain"] == f"'{name}"

    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert name in page.texts
    assert not {"b", "script", "link"} & {tag for tag, _ in page.tags}
    assert {attributes["src"][:5] for tag, attributes in page.tags if tag == "img"} == {"data:"}
    assert name in shlex.split(next(text for text in page.texts if text.startswith("python")))


def test_domainbeds_python_names_make_the_golden_selections(golden, tmp_path):
    searches = find_searches(read_runs(tmp_path))
    groups = get_grouped_records(load_records(tmp_path))
    for method in (IIDAccuracySelectionMethod, LeaveOneOutSelectionMethod, OracleSelectionMethod):
        chosen = [method.sweep_acc(group["records"]) for group in groups]
        expected = [search.winner.score.test for search in searches if search.method == method.KEY]
        assert len(expected) > 10
        assert sorted(score for score in chosen if score is not None) == sorted(expected)


@pytest.mark.parametrize("seed", range(10))
def test_no_honest_rule_reads_the_held_out_domain_or_the_order_of_folders(tmp_path, seed):
    random = Random(seed)
    validation = [[random.randrange(4) / 4 for _ in range(4)] for _ in range(5)]  # many ties
    choices = []
    for attempt in "ab":
        for number in random.sample(range(5), 5):
            scores = [(score, random.random()) for score in validation[number]]
            write_run(tmp_path / attempt, scores, summary=translated(), hparams_seed=number)
        searches = find_searches(read_runs(tmp_path / attempt))
        winners = [search.winner for search in searches if search.method != "oracle"]
        choices.append([(w.run.args["hparams_seed"], w.score.step) for w in winners])
    best = max(range(5), key=lambda number: (max(validation[number]), number))
    assert choices == [[(best, validation[best].index(max(validation[best])))] * 2] * 2
