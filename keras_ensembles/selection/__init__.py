"""Chooses among candidate encoders, inputs and folds, by one paired comparison."""
