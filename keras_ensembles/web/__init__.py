"""The two web applications: the prediction server and the labelling page."""
