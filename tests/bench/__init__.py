"""Benchmarks, which take too long or are too noisy for tests. See docs/benchmarks.md."""
