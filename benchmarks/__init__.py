"""Measurements beside the alternatives. docs/benchmarks.md has their figures."""
