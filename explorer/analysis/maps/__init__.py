"""The map: its coordinates, exact counts and layers for any viewport, and the pixel at a point."""
