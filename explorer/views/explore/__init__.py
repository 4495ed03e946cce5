"""Views of the Explore tab."""
