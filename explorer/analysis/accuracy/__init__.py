"""Accuracy assessment: confusion matrices, confidence intervals, calibration and area estimates."""
