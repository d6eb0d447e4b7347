"""A file per family of networks, and the loop that trains them."""
