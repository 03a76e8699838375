"""Folders of finished runs, in today's format. All their numbers are invented."""

import json
from statistics import fmean

from domainbed.core.metrics import ACCURACY, DICE, HD95, SURFACE_DICE
from domainbed.reports.spreadsheets import write_csv

DOMAINS = ["east", "north", "west"]


def write_result(folder, score, algorithm="ERM", env=0, trial=0, given=None, **summary):
    """`score` is the held-out one, by the name of each metric."""
    metrics, given = summary.pop("metrics", [ACCURACY]), given or {}
    record = {
        f"env{k}_{split}_{m.name}": 0.9
        for k in range(3)
        for split in ("in", "out")
        for m in metrics
    }
    record |= {f"env{env}_in_{metric.name}": score[metric.name] for metric in metrics}
    args = {"dataset": "Mine", "algorithm": algorithm, "test_envs": [env], "seed": 0}
    args |= {"trial_seed": trial, "fold": summary.pop("fold", 0), "hparams": json.dumps(given)}
    args["selection"] = summary.get("rule", "validation")
    record |= {"step": 0, "step_time": 0.1, "args": args, "hparams": given}
    usual = {
        "selection": "training-domain validation",
        "rule": "validation",
        "step": 0,
        "validation": 0.9,
        "test": {DOMAINS[env]: score},
        "domains": dict.fromkeys(DOMAINS, 9),
        "metrics": [metric._asdict() for metric in metrics],
        "follows_protocol": DICE not in metrics,
        "validation_keys": {},
        "test_keys": {DOMAINS[env]: {m.name: f"env{env}_in_{m.name}" for m in metrics}},
        "conditions": {},
        "searched": {"hparams_seed": 0},
        "data_fingerprint": "abc",
        "fixed_inputs": {"data": "abc"},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.jsonl").write_text(json.dumps(record, sort_keys=True) + "\n")
    (folder / "summary.json").write_text(json.dumps(usual | summary))
    (folder / "run.json").write_text("{}")
    (folder / "done").touch()


def write_segmentation(folder, dice, algorithm="UNet", env=0, **more):
    """`dice` holds each organ's score in each case. HD95 is ten times its shortfall."""
    metrics = [DICE, HD95, SURFACE_DICE]
    rows = [
        {"domain": DOMAINS[env], "case": f"case{number}", "organ": organ}
        | {"dice": score, "hd95_mm": 10 * (1 - score), "surface_dice": score / 2}
        for organ, scores in dice.items()
        for number, score in enumerate(scores)
    ]

    def means(rows):
        return {metric.name: fmean(row[metric.name] for row in rows) for metric in metrics}

    organs = {organ: means([row for row in rows if row["organ"] == organ]) for organ in dice}
    write_result(folder, means(rows) | {"organs": organs}, algorithm, env, metrics=metrics, **more)
    write_csv(folder / "cases.csv", rows)
