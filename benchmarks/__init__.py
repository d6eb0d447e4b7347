"""Measurements of speed and accuracy. `python -m benchmarks.run` runs the main timings."""
