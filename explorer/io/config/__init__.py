"""The input options: their model, their validation and dataset.toml."""
