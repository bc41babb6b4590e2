"""P-values and intervals that allow for how the model was chosen."""
