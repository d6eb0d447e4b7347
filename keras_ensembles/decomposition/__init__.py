"""Splits a network into sub-networks, as the second paper does."""
