"""The generators: each proposes candidate models of one kind."""
