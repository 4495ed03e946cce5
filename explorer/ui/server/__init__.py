"""Server sessions, host validation and module preloading."""
