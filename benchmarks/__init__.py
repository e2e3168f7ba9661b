"""Benchmarks of asyncjobs: run `python -m benchmarks --help`."""
