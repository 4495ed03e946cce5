"""Views of the Accuracy tab."""
