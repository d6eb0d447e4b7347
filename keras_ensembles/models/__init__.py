"""Member networks, the averaging model and what they cost."""
