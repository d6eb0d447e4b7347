"""Scores finished runs on labelled data."""
