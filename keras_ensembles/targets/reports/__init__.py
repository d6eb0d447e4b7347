"""How each kind of target's metrics are put into words and plots."""
