"""Static rendering of views as PNG, SVG and PDF."""
