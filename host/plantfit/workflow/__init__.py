"""Jobs that span the layers: each command that touches a board is one call here."""
