"""Views of the Examples tab."""
