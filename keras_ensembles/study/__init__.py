"""Experiments described by flag files: their runs, the published numbers, tables and figures."""
