"""Plots of the reports of `Dataset`: comparison, accuracy, search and edges."""
