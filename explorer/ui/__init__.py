"""The Panel layer: page layout, update scheduling and serving."""
