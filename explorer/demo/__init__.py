"""A synthetic West African landscape, with two simulated models with known failure modes."""

from explorer.demo.models import DEFAULT_MODEL
from explorer.demo.writer import DEFAULT_FILE_COUNT, DEFAULT_TILE_COUNT, DEMO_VERSION, write_demo

__all__ = [
    "DEFAULT_FILE_COUNT",
    "DEFAULT_MODEL",
    "DEFAULT_TILE_COUNT",
    "DEMO_VERSION",
    "write_demo",
]
