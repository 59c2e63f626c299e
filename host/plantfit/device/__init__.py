"""Talking to a board, real or emulated, through pyserial."""
