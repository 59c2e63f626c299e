"""plantfit on the board."""
