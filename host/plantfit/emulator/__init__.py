"""The emulated board: the real firmware on a virtual clock, with a plant behind its pins."""
