"""Decides what a run trains, and prepares its data."""
