"""Free text as sentence embeddings and character n-grams."""
