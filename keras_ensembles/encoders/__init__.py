"""What turns raw inputs into what members take, fitted on the training examples."""
