"""Logged experiments, and the files that hold them."""
