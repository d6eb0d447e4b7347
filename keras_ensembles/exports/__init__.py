"""The export formats: a file for each, and a line in `formats.FORMATS`."""
