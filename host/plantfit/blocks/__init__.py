"""Programs of blocks in physical units: what the kernel runs, before any rounding."""
