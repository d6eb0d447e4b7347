"""Exports and the server."""
