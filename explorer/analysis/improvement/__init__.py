"""Model comparison and label error detection."""
