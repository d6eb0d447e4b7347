"""What an ensemble is made of: networks, and solvers in closed form."""
