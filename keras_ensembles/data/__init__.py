"""From a data source to a stream of augmented batches."""
