"""Timings, through the commands that users run: `python -m benchmarks --help`."""
