"""Scoring a run's cases: quickly while it trains, and on their own grids when it has finished."""

from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

from domainbed.core.distributed import world
from domainbed.core.progress import progress_bar
from domainbed.datasets.scans.cases import Case, PreparedCase
from domainbed.evaluation.scan_metrics import Row, dice, mean_over_organs
from domainbed.evaluation.scan_scores import score_case
from domainbed.models.segmenter import Segmenter
from domainbed.reports.contours import ShownCase, plot_contours

ScoredCases = list[tuple[Case, list[Row]]]


def quick_dice(segmenter: Segmenter, cases: Sequence[PreparedCase]) -> float:
    """On the model's grid."""

    def score(case: PreparedCase) -> list[Row]:
        predicted = segmenter.classes_on_model_grid(case.array("image"))
        return [
            {"organ": name, "dice": dice(predicted == index, case.array("classes") == index)}
            for index, name in enumerate(segmenter.organs, start=1)
            if case.known[index - 1]
        ]

    rows = [row for case_rows in world().map(cases, score) for row in case_rows]
    mean = mean_over_organs(rows, "dice")
    return 1.0 if mean is None else mean  # nothing there, and nothing predicted


def score_cases(segmenter: Segmenter, cases: Sequence[Case]) -> ScoredCases:
    scored = []
    for case in progress_bar("Scoring", cases):
        image = case.read_image()
        scored.append((case, score_case(case, image, segmenter.classes(image), segmenter.hparams)))
    return scored


def rows_of(scored: ScoredCases) -> list[Row]:
    return [row for _, rows in scored for row in rows]


def save_contours(
    segmenter: Segmenter, scored: ScoredCases, others: Sequence[Case], path: Path
) -> None:
    """The best, median and worst of the scored cases; if there are none, three of the others."""
    ranked = [
        (mean, f"{rows[0]['domain']}/{case.name}, Dice {mean:.2f}", case)
        for case, rows in scored
        if (mean := mean_over_organs(rows, "dice")) is not None
    ]
    ranked.sort(key=itemgetter(0))
    chosen = {f"{case.name} (not scored)": case for case in others[:3]}
    if ranked:
        places = {"Best": ranked[-1], "Median": ranked[len(ranked) // 2], "Worst": ranked[0]}
        chosen = {f"{place}: {title}": case for place, (_, title, case) in places.items()}
    shown = []
    for title, case in chosen.items():
        prepared = case.prepared(segmenter.hparams)
        image = prepared.array("image")
        truth = prepared.array("classes") if case.mask_path else None
        shown.append(ShownCase(title, image, segmenter.classes_on_model_grid(image), truth))
    plot_contours(shown, list(segmenter.organs), segmenter.hparams["spacing"], path)
