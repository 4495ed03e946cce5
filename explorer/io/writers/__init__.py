"""Writes native tiles, dataset.toml and GeoTIFF predictions."""
