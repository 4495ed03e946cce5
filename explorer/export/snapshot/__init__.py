"""A self-contained HTML file with an interactive matrix and histogram; it needs no server."""
