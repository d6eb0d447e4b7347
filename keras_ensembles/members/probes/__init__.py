"""Probes: linear and kernel models on fixed features, which need no gradient descent.

There is a file for each kind, and a recipe names those that it uses.
"""
