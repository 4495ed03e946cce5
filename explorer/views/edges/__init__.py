"""Views of the Edges tab."""
