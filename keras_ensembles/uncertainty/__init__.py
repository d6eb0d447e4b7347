"""Calibration, prediction sets, unfamiliarity and metrics."""
