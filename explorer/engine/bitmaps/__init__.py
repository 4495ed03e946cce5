"""Selections as bitmaps in pixel order, for the map and for clauses on coordinates."""
