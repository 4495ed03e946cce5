"""Spatial error analysis: boundaries, objects, misregistration and autocorrelation."""
