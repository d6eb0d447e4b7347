"""Numbers, dates and categories as one feature vector."""
