"""The memory-mapped column cache. It is disposable: missing files are rebuilt."""
