"""The best PID for a model, for those who run a PID of their own."""
