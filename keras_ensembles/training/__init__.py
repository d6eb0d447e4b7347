"""Training members: the loop, the store that keeps them and the workers that run it."""
