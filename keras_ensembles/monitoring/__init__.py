"""Logs a server's predictions, and looks for drift in such a log."""
