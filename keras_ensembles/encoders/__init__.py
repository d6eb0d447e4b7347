"""Encoders turn named inputs into named feature blocks. A `Preprocessor` holds a run's encoders."""
