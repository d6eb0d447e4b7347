"""Trains the planned members, and weights and calibrates them."""
