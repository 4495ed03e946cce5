"""Plots of one tile, one pixel or one image."""
