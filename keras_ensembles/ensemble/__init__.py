"""From examples to an ensemble: recipes, fitting, mixing and the answer graph."""
