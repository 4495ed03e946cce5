"""Stratified point samples of a map: drawing them, and weighting their labels."""
