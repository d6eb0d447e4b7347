"""The run folder. Only `migrate` knows its earlier formats."""
