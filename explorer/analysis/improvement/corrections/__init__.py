"""Corrections of a model's predictions that need no retraining."""
