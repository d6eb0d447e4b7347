"""What a trained run can tell: its sub-networks."""
