"""One small network that learns to answer as a run does."""
