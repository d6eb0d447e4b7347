"""A file per format, and one check for all of them."""
