"""From the flags of a command to a finished run."""

import argparse

from domainbed.algorithms import algorithm_name, get_algorithm_class
from domainbed.runs.base import Run
from domainbed.runs.classifier import ClassifierRun
from domainbed.runs.flags import resolve_data_flags


def prepare_run(args: argparse.Namespace) -> Run:
    """The run that `train`'s flags describe, checked and ready to execute."""
    args.algorithm = algorithm_name(args.algorithm)
    task = get_algorithm_class(args.algorithm).TASK
    resolve_data_flags(args, args.algorithm, task)
    if task == "segmentation":
        from domainbed.runs.segmenter import SegmenterRun  # only scans need SimpleITK

        return SegmenterRun(args)
    return ClassifierRun(args)
