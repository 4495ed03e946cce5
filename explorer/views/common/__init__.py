"""Base classes and helpers that several views share."""
