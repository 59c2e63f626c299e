"""Programs compiled to fixed point, for the one kernel."""
