"""Finds the files of each role and matches them by name or by coordinates."""
