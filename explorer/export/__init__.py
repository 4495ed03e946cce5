"""Exports: HTML snapshots, figures, PDF reports, data files and the review list."""
