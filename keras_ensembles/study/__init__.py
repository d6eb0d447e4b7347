"""Runs the experiments that flag files describe, and writes their tables and figures."""
