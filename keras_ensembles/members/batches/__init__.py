"""What a member is shown: the `tf.data` stream, its augmentations, and views to predict from."""
