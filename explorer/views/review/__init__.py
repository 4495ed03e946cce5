"""Views of the Review tab."""
