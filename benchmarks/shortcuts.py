"""Cases in which we do less work than the original. One side of each is projected from steps."""

import json
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.measuring import CommandFailed, Timing, time_whole
from benchmarks.ratios import Ratios, Row

_DEFAULT_STEPS, _DEFAULT_BATCH, _PACS_DOMAINS = 5001, 32, 4
_MOST_TRAINING_IMAGES = 6658  # of PACS, when photos are held out
_VIEWS = 4


def cases(ratios: Ratios) -> dict[str, Callable[[], Iterator[Row]]]:
    return {"frozen-pacs": partial(_frozen_pacs, ratios), "views": partial(_views, ratios)}


def _frozen_pacs(ratios: Ratios) -> Iterator[Row]:
    """DomainBed's time counts only its steps, and ours everything from an empty cache."""
    if ratios.data_dir is None:
        raise CommandFailed("it needs --data_dir")
    _, theirs, _ = ratios.step_commands("ERM", _DEFAULT_BATCH)
    if theirs is None:
        raise CommandFailed("it needs --domainbed")
    step = ratios.time_steps(theirs)
    projected = Timing([own * _DEFAULT_STEPS * _PACS_DOMAINS for own in step.seconds], step.peak_gb)

    output = Path(tempfile.mkdtemp(dir=ratios.inputs.scratch))
    flags = {"grid": "pacs-frozen", "data_dir": ratios.data_dir, "output_dir": output}
    sweep = ["-m", "domainbed.scripts.sweep", "launch", "--skip_confirmation"]
    ours = time_whole(ratios.ours(sweep, flags))
    tests = [json.loads(path.read_bytes())["test"] for path in output.glob("*/summary.json")]
    accuracy = statistics.mean(scores["acc"] for test in tests for scores in test.values())
    case = f"PACS from nothing, to a mean of {accuracy:.1%} on frozen features"
    yield Row(case, "DomainBed's default ERM, projected", projected, ours)


def _views(ratios: Ratios) -> Iterator[Row]:
    """A step on cached views is charged its share of making them, in a default run on PACS."""
    batch = ratios.size.batch
    tool, theirs, fresh = ratios.step_commands("MBDG", batch)
    plain = ratios.compare_steps(f"MBDG step, ResNet-50, 3 x {batch}", tool, theirs, fresh)
    yield plain
    *_, on_views = ratios.step_commands("MBDG", batch, translated_views=_VIEWS)
    step = ratios.time_steps(on_views)
    share = _VIEWS * _MOST_TRAINING_IMAGES / (_DEFAULT_STEPS * 3 * _DEFAULT_BATCH)
    translating = plain.ours.median - step.median
    charged = Timing([own + share * translating for own in step.seconds], step.peak_gb)
    yield plain._replace(case=f"The same with {_VIEWS} cached views", ours=charged)
