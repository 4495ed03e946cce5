"""Views of the Findings tab."""
