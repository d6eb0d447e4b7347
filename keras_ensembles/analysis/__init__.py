"""What a trained ensemble can tell: sub-networks, what to label next, and why it answers so."""
