"""Exports, distillation and the server."""
