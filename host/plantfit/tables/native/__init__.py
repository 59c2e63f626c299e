"""The firmware's own source, specialised to a table, as machine code or as C."""
