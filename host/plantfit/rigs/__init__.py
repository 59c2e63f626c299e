"""What is wired to the board: pins, units, scaling and limits."""
