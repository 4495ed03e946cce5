"""Assembly of a snapshot's HTML: the interactive views, the static views and the provenance."""

from functools import cache
from pathlib import Path
from typing import Any

from bokeh.resources import Resources

from explorer.analysis.survey.weights import get_sample_weights
from explorer.core.errors import InputError
from explorer.core.formatting import format_count
from explorer.export import provenance
from explorer.export.snapshot import counts
from explorer.export.snapshot.embedding import render_card
from explorer.export.snapshot.live_views import render_live_views
from explorer.export.snapshot.static_views import render_static_views
from explorer.export.snapshot.tiles import encode_tiles
from explorer.state import State, StateSnapshot
from explorer.views.common.html import STYLE, Html, join_html, render_paragraphs_html, tag
from explorer.views.content import TextBlock

_META_TAGS = Html(
    '<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" '
    "content=\"default-src data: 'unsafe-inline' 'unsafe-eval'\">"
    '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
)
_SCRIPT_FILES = ("formatting.js", "counting.js", "updating.js", "gestures.js")
_SIZE_FRACTION = 0.35
"""The counts, then the static views, may use this fraction of the remaining size."""


def render_snapshot_html(state: State, tiles: int | None = None, megabytes: float = 10) -> bytes:
    """Render `state` as a self-contained, interactive HTML page.

    Parameters
    ----------
    state : State
        The dataset, model and selection. It is not modified.
    tiles : int, optional
        The maximum number of embedded tiles; by default 48 tiles or 400 single-label images.
    megabytes : float
        The maximum size, from 1 to 400. To fit, tiles are dropped and histogram bins merged.

    Returns
    -------
    bytes
        The page in UTF-8.

    Raises
    ------
    InputError
        If an argument is out of range, or the counts alone exceed `megabytes`.
    """
    if not 1 <= megabytes <= 400:
        raise InputError(
            f"Invalid snapshot size: expected 1 to 400 MB, got {megabytes:g}. "
            "The embedded plotting library alone takes over 0.5 MB."
        )
    if tiles is not None and tiles < 0:
        raise InputError(f"Invalid snapshot tile count: expected at least 0, got {tiles}.")
    content = _render_document(provenance.clone_state(state), tiles, megabytes * 1e6)
    if len(content) > megabytes * 1e6:
        raise InputError(
            f"The plots and the exact counts alone need {len(content) / 1e6:.1f} MB. "
            f"Increase megabytes, which is {megabytes:g}."
        )
    return content


def _render_document(state: State, max_tile_count: int | None, max_bytes: float) -> bytes:
    snapshot = state.get_snapshot()
    engine, legend = snapshot.engine, snapshot.legend
    available_bytes = max_bytes - len(_pack_bokeh_script())
    parts, cubes = counts.build_count_cubes(
        counts.SelectionParts.from_snapshot(snapshot), _SIZE_FRACTION * available_bytes
    )
    fragments, styles = render_live_views(snapshot, parts)
    live_views = Html(_read_asset("live.html").format_map(fragments))
    available_bytes -= len(live_views) + counts.measure_json_size(cubes)
    views = join_html(live_views, render_static_views(state, _SIZE_FRACTION * available_bytes))
    payload: dict[str, Any] = {
        "record": provenance.build_record(snapshot),
        "unit": engine.schema.unit,
        "spatial": engine.schema.spatial,
        "classes": {"codes": legend.codes, "labels": legend.predicted_labels},
        "saved": counts.serialize_selection(parts),
        "axis": counts.pack_json(counts.serialize_axis(parts)),
        "styles": styles,
        "cubes": cubes,
        "tiles": [],
    }
    available_bytes = max_bytes - len(_render_page(snapshot, payload, views))
    payload["tiles"] = encode_tiles(snapshot, parts, max_tile_count, available_bytes)
    return _render_page(snapshot, payload, views)


@cache
def _pack_bokeh_script() -> str:
    scripts = Resources(mode="inline", components=["bokeh"], log_level="warn").js_raw
    return counts.pack_bytes("\n".join(scripts).encode())


def _read_asset(name: str) -> Html:
    return Html(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def _render_page(snapshot: StateSnapshot, payload: dict[str, Any], views: Html) -> bytes:
    title = provenance.format_subject(snapshot)
    head = join_html(
        _META_TAGS,
        tag("title", f"Errors of {title}"),
        tag("style", Html(STYLE), _read_asset("snapshot.css")),
    )
    badges = [tag("span", "Synthetic data", class_="badge")] if snapshot.data.synthetic else []
    if get_sample_weights(snapshot.engine):  # the page's script computes scores from plain counts
        badges.append(tag("span", "Unweighted sample, not an estimate for the map", class_="badge"))
    title_bar = tag(
        "div",
        tag("h1", title),
        *badges,
        tag("span", "A snapshot. Its counts are exact over the whole dataset.", class_="muted"),
        class_="bar",
    )
    about = _render_provenance(snapshot, [tile["name"] for tile in payload["tiles"]])
    body = join_html(
        tag("header", title_bar, tag("div", id="selection", class_="bar")),
        tag("main", views, about),
        tag("script", _pack_bokeh_script(), type="text/plain", id="bokeh"),
        tag("script", Html(counts.encode_script_json(payload)), type="application/json", id="data"),
        tag("script", *map(_read_asset, _SCRIPT_FILES), type="module"),
    )
    page = tag("html", tag("head", head), tag("body", body, class_="markup"), lang="en")
    return f"<!doctype html>\n{page}".encode(errors="replace")


def _render_provenance(snapshot: StateSnapshot, tile_names: list[str]) -> Html:
    engine = snapshot.engine
    total = format_count(len(engine.tiles), "tile" if engine.schema.spatial else "image")
    fields = provenance.format_record(snapshot) | {
        "Pictured": f"{len(tile_names):,} of {total}: the gallery's first, "
        f"and those that best show each confusion. {', '.join(tile_names)}"
    }
    items = (join_html(tag("dt", name), tag("dd", text)) for name, text in fields.items())
    conventions = TextBlock(
        [*provenance.format_conventions(snapshot), *provenance.get_sanitized_notes(snapshot)[:50]]
    )
    return join_html(
        render_card("About this snapshot", "", tag("dl", *items), id="about", class_="half"),
        render_card(
            "Conventions", "", render_paragraphs_html(conventions), id="method", class_="half"
        ),
    )
