"""Folders, tables, arrays and TFDS become one labelled type, which `folds` deals out."""
