"""The Export menu. Every export is a download: a client never supplies a server path."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import BoundedSemaphore
from zipfile import ZIP_DEFLATED, ZipFile

from explorer.core.errors import InputError
from explorer.core.files import sanitize_file_stem
from explorer.core.formatting import format_count
from explorer.export import gis, provenance
from explorer.export.destination import FIGURE_FORMATS
from explorer.review.annotations import Review
from explorer.review.store import get_review_file
from explorer.state import State
from explorer.ui.browser import BrowserBridge
from explorer.ui.components.card import Card
from explorer.ui.header import Menu
from explorer.ui.update_scheduler import UpdateScheduler
from explorer.views.base import View

MAX_DOWNLOAD_PIXELS = 3_000_000
MAX_DOWNLOAD_BYTES = 100_000_000
_TABLE_TITLES = {"matrix": "Matrix", "scores": "Scores", "tiles": "Scores of each tile"}
_SIZE_LIMIT_HINT = "Narrow the selection, or use `lcexplore export`."

_export_semaphore = BoundedSemaphore(2)
"""Limits concurrent exports across all sessions, so that the server still responds to gestures."""


class ExportMenu:
    """Builds the menu of one page, and runs its exports one at a time in the background."""

    def __init__(self, state: State, browser: BrowserBridge, scheduler: UpdateScheduler) -> None:
        self._state, self._browser, self._scheduler = state, browser, scheduler
        self._views: dict[str, View] = {}
        self._pending_file_name = ""

    def build_menu(self, cards: Sequence[Card]) -> Menu:
        """Return the menu for the visible `cards`. Each action is `export:TARGET`."""
        self._views = {card.view.slug: card.view for card in cards}
        engine = self._state.get_snapshot().engine
        schema, has_gis_files = engine.schema, gis.can_write_gis_files(engine)
        is_derived = engine.source.original is not engine.source
        sections = {
            "Share": [
                *([("Copy link", "link")] if self._browser.owns_page else []),
                ("Copy as Python", "python"),
                ("Live snapshot (HTML)", "snapshot.html"),
                ("Report (PDF)", "report.pdf"),
            ],
            f"Selected {schema.unit}s": [
                ("Parquet", "pixels.parquet"),
                *([("Masks, also for QGIS (zip)", "masks.zip")] if schema.spatial else []),
                *([("Agreement map and zones (zip)", "gis.zip")] if has_gis_files else []),
            ],
            **({"Derived model": [("Predictions (zip)", "predictions.zip")]} if is_derived else {}),
            **{
                f"Figure: {view.title}": [
                    (suffix.upper(), f"figure:{slug}.{suffix}") for suffix in FIGURE_FORMATS
                ]
                for slug, view in self._views.items()
            },
            **{
                title: [("CSV", f"{table}.csv"), ("JSON", f"{table}.json")]
                for table, title in _TABLE_TITLES.items()
            },
            "Review list": [
                ("CSV", "review.csv"),
                ("GeoJSON", "review.geojson"),
                ("JSON", "review.json"),
            ],
            "Named selections": [("JSON", "selections.json")],
        }
        actions = {
            heading: [(label, f"export:{target}") for label, target in entries]
            for heading, entries in sections.items()
        }
        return Menu("Export", actions)

    def start_export(self, target: str) -> None:
        """Copy or download `target`. A target that the menu does not list is ignored."""
        state = self._state
        if target == "link":
            self._browser.copy_to_clipboard(None)
            state.message = "Copied the link."
        elif target == "python":
            self._browser.copy_to_clipboard(provenance.generate_python_code(state))
            state.message = "Copied the Python code."
        elif self._pending_file_name:
            state.message = f"Still preparing {self._pending_file_name}…"
        elif encode := self._get_encoder(target, provenance.clone_state(state)):
            file_name = sanitize_file_stem(f"{state.model}-{target.removeprefix('figure:')}")
            self._pending_file_name = file_name
            state.message = f"Preparing {file_name}…"
            self._scheduler.run_in_background(partial(_run_encoder, encode), self._send_download)

    def _send_download(self, future: Future[bytes]) -> None:
        file_name, self._pending_file_name = self._pending_file_name, ""
        error = future.exception()
        if error is None:
            self._browser.download_file(file_name, future.result())
            self._state.message = f"Sent {file_name} to your downloads."
        elif isinstance(error, InputError):
            self._state.message = str(error)
        else:
            self._state.message = f"{file_name} failed ({error!r})."

    def _get_encoder(self, target: str, state: State) -> Callable[[], bytes] | None:
        """Return the function that produces the content of `target`, or None if it is unknown."""
        stem, _, suffix = target.rpartition(".")
        view = self._views.get(stem.removeprefix("figure:"))
        if stem.startswith("figure:") and view and suffix in FIGURE_FORMATS:
            return partial(_encode_figure, provenance.clone_view(view, state), suffix)
        if stem in _TABLE_TITLES and suffix in ("csv", "json"):
            return partial(_encode_table, state, stem, suffix)
        if target in ("review.csv", "review.geojson", "review.json", "selections.json"):
            return partial(_encode_review, state, target)
        if target == "predictions.zip":
            return partial(_encode_predictions, state)
        if target in ("snapshot.html", "report.pdf", "pixels.parquet", "masks.zip", "gis.zip"):
            return partial(_encode_via_temporary_file, state, target)
        return None


def _run_encoder(encode: Callable[[], bytes]) -> bytes:
    with _export_semaphore:
        content = encode()
    if len(content) > MAX_DOWNLOAD_BYTES:
        megabytes = len(content) / 1e6
        raise InputError(f"{megabytes:,.0f} MB is too much to download. {_SIZE_LIMIT_HINT}")
    return content


def _encode_figure(view: View, suffix: str) -> bytes:
    from explorer.export.figures.rendering import render_figure

    return render_figure(view, suffix)


def _encode_table(state: State, table: str, suffix: str) -> bytes:
    from explorer.export.tables import encode_table

    snapshot = state.get_snapshot()
    # As on the page, the matrix and the scores ignore focus clauses.
    where = snapshot.where if table == "tiles" else snapshot.scope
    return encode_table(table, suffix, snapshot.engine, where)


def _encode_review(state: State, target: str) -> bytes:
    from explorer.export.review_files import encode_review_csv, encode_review_geojson

    review = get_review_file(state).read()
    if target == "review.json":
        return review.to_bytes()
    if target == "selections.json":
        return Review({}, review.selections).to_bytes()
    encode = encode_review_csv if target == "review.csv" else encode_review_geojson
    return encode(review, state.get_snapshot().engine)


def _encode_via_temporary_file(state: State, target: str) -> bytes:
    from explorer.export import documents, masks, pixels, tables

    snapshot = state.get_snapshot()
    engine, where = snapshot.engine, snapshot.where
    with TemporaryDirectory(prefix="lcexplore-") as directory:
        path = Path(directory, target)
        if target in ("masks.zip", "gis.zip"):
            record = provenance.build_record(snapshot)
            if target == "gis.zip":
                gis.write_gis_files(engine, where, path.parent)
            else:
                record["masks"] = masks.write_masks(engine, where, path.parent)
            path.with_name("about.json").write_bytes(tables.encode_json(record))
            return _compress_directory(path.parent)
        if target == "pixels.parquet":
            if (count := int(engine.count(["truth"], where).sum())) > MAX_DOWNLOAD_PIXELS:
                count_text = format_count(count, engine.schema.unit)
                raise InputError(f"{count_text} are too many to download. {_SIZE_LIMIT_HINT}")
            pixels.write_parquet(engine, where, path, provenance.build_record(snapshot))
        else:
            documents.save_document(state, path)
        return path.read_bytes()


def _encode_predictions(state: State) -> bytes:
    with TemporaryDirectory(prefix="lcexplore-") as directory:
        output_directory = Path(directory, "predictions")
        return _compress_directory(state.data.export_predictions(output_directory, state.model))


def _compress_directory(directory: Path) -> bytes:
    buffer = BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
        for path in sorted(directory.rglob("*")):
            archive.write(path, path.relative_to(directory))
    return buffer.getvalue()
