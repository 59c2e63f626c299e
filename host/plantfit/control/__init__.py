"""From models to controllers."""
