"""What the host and the board agree on. Runs on CPython and on MicroPython."""
