"""One backend for each layout of data. They find and read inputs, and interpret nothing."""

from explorer.io.backends import arrays, batches, cubes, files, native, tables
from explorer.io.backends.base import Backend

BACKENDS: list[Backend] = [batches, cubes, arrays, native, tables, files]
"""In the order in which they are tried."""
