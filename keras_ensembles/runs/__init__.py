"""One run from end to end: training it, its folder, and using it afterwards."""
