"""What a member is given: the `tf.data` stream, its augmentations, and test-time views."""
