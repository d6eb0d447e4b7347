"""Images from folders, archives, arrays and TensorFlow Datasets."""
