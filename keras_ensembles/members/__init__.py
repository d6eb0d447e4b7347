"""What an ensemble is made of: networks, and probes that are fitted by least squares."""
