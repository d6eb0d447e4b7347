"""Implements the command line. Only this package reads flags, prints or exits.

Each command's module has `define(flags)` and `run(flags)`. It imports the slow parts of the package
inside `run`, so that `--help` and errors in flags appear at once.
"""
