"""The HTTP service, which needs the `serve` extra."""
