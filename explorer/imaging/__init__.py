"""Image processing on NumPy arrays."""
