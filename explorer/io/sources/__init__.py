"""`Source` and `Tile` implementations, which apply an interpretation to stored values."""
