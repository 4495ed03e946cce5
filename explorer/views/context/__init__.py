"""Views of the Context tab."""
