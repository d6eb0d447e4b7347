"""All that depends on the kind of answer: a file per kind, named in `kinds.TARGETS`."""
