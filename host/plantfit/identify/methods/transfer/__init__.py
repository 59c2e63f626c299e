"""The search for a linear model: output error, refined by a noise model where that helps."""
