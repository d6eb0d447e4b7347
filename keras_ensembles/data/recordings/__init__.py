"""Reads sounds and sensor signals."""
