"""Views of the Tile tab."""
