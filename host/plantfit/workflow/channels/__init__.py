"""The workflow on a rig of several channels, or with a bound to keep."""
