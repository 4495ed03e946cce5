"""Connects rendered HoloViews plots to the state: gestures, zoom and updates."""
