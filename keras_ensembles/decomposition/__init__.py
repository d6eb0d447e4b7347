"""Splits one trained network into an ensemble of sub-networks (Olson, Wyner and Berk, 2018)."""
