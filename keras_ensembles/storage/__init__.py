"""The run folder. Only the `migrate` modules know its earlier formats."""
