"""Putting MicroPython and plantfit's firmware on a board."""
