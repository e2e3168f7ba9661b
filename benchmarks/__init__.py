"""Benchmarks of asyncjobs: run `python -m benchmarks --help`."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
