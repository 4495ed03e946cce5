"""Views of the Conditions tab."""
