"""Control of several sensors and drives, within bounds. docs/multivariable.md explains the law."""
