"""The kinds of input: a file for each, and a line in `kinds.INPUT_KINDS`."""
