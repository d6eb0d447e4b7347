"""Encodes sounds and sensor signals."""
