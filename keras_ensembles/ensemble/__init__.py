"""From a data set to a trained ensemble: recipes, cross-validation and the predictor."""
