"""From records to models."""
