"""Speed measurements. `python -m benchmarks.run` runs them all."""
