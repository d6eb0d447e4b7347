"""Using a trained ensemble: prediction, its uncertainty, metrics and export."""
