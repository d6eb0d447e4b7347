"""The HTML, the style and the scripts of the labelling page."""
