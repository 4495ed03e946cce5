"""Statistical estimators and tests on NumPy arrays."""
