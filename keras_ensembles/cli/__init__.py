"""The commands. Only this package reads flags, prints or exits.

Each command's module has `define(flags)` and `run(flags)`. It imports the slow parts of the
package inside `run`, so that `--help` and mistakes in flags are answered at once.
"""
