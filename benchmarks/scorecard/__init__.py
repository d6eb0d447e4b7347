"""Sets what the default promises beside what happens on new data."""
