"""Benchmarks of eigenmeans: run ``python -m bench --help`` from the repository's root."""
