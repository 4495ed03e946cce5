"""The map of a whole dataset, and of its zones."""
