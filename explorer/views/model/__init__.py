"""Views of the Model tab."""
