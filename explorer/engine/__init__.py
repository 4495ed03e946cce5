"""Exact counts over every pixel. Shared between browser tabs, and thread-safe."""
