"""Holds a module for each family of networks, and the loop that trains them."""
