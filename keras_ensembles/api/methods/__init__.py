"""The methods of `Ensemble`, with a base class for each kind of job."""
