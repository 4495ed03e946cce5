"""One module for each file format. They return stored values and metadata, uninterpreted."""
