"""Search for the feature conditions under which recall is low."""
