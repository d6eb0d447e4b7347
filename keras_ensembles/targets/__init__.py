"""Holds everything that depends on the kind of prediction task.

Each kind (classification, regression, multi-label) is one file, listed in `kinds.TARGETS`.
"""
