"""Export of the state as one document: an interactive HTML snapshot or a PDF report."""

from pathlib import Path
from typing import Any

from explorer.core.errors import InputError
from explorer.export.destination import validate_output_file
from explorer.export.staging import write_bytes
from explorer.state import State


def save_document(state: State, path: str | Path, **options: Any) -> Path:
    """Write a snapshot (.html) or a report (.pdf) to `path`, and return the resolved path.

    `options` are passed to `render_snapshot_html` or `render_report_pdf`.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".html", ".htm", ".pdf"):
        raise InputError(f"{path}: expected the suffix .html (snapshot) or .pdf (report).")
    target = validate_output_file(path, state.data)
    if suffix == ".pdf":
        from explorer.export.report import render_report_pdf

        return write_bytes(target, render_report_pdf(state, **options))
    from explorer.export.snapshot.page import render_snapshot_html

    return write_bytes(target, render_snapshot_html(state, **options))
