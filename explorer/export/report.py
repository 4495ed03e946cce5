"""A paginated PDF report: the data, the method, the scores, and the views as they are on screen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, groupby

from explorer.analysis.accuracy.confusion import compute_confusion_matrix
from explorer.analysis.accuracy.matrix_summary import find_largest_confusions
from explorer.analysis.improvement.comparison import OVERALL_METRIC_TITLES
from explorer.analysis.reporting import format_estimate
from explorer.analysis.tile_ranking import ERROR_PREDICATE
from explorer.core.errors import InputError, format_unknown_name
from explorer.core.formatting import SCORE_NAMES, format_score
from explorer.core.progress import track_progress
from explorer.core.selection import MembershipPredicate
from explorer.export import provenance
from explorer.export.figures import nodes
from explorer.export.figures.captions import format_caption
from explorer.export.figures.layout import (
    FULL_WIDTH_SLUGS,
    ViewLayout,
    build_content_node,
    build_layout_or_placeholder,
    compute_min_height,
)
from explorer.export.figures.plots import PIXELS_PER_INCH
from explorer.export.figures.typesetting import compile_document
from explorer.plotting.ticks import truncate_label
from explorer.state import State, StateSnapshot
from explorer.stats.metrics import OVERALL_METRICS
from explorer.views.base import GridPosition, View, get_position_sort_key, get_view_types
from explorer.views.content import Span, Table, Text

type _Cell = tuple[GridPosition, type[View]]
type _Item = list[ViewLayout] | Table
"""A row of cards, or a table that may span pages."""

DEFAULT_TABS = ("Explore", "Map", "Conditions", "Findings", "Edges", "Compare", "Accuracy", "Model")
_SCALE = 0.85
_PAGE_WIDTH, _PAGE_HEIGHT = (side / 25.4 * PIXELS_PER_INCH / _SCALE for side in (297, 210))
_MARGIN, _GAP = 46, 22
_CONTENT_WIDTH = _PAGE_WIDTH - 2 * _MARGIN
_HALF_PAGE_HEIGHT, _MAX_CARD_HEIGHT = 350, _PAGE_HEIGHT - 2 * _MARGIN - 80
_LISTED_TILE_COUNT, _PLOTTED_TILE_COUNT = 15, 4
_MAX_CLASSES_FOR_THREE_COLUMNS = 6
_MAX_TEXT_LENGTH, _MAX_FOOTER_LENGTH, _MAX_NOTE_COUNT = 400, 190, 6


def render_report_pdf(state: State, tabs: Sequence[str] | None = None) -> bytes:
    """Return an A4 landscape report of `tabs`: by default, `DEFAULT_TABS` and the open tab."""
    state = provenance.clone_state(state)
    snapshot = state.get_snapshot()
    sections = _build_sections(state, tabs)
    section_nodes = [
        _build_section_node(title, items)
        for title, items in track_progress("Printing", sections.items(), len(sections))
        if items
    ]
    caption = format_caption(snapshot)
    document = {
        "mode": "report",
        "scale": _SCALE,
        "page": {"width": _PAGE_WIDTH, "height": _PAGE_HEIGHT, "margin": _MARGIN},
        "body": [_build_front_node(snapshot), *section_nodes],
        "title": caption,
        "footer": nodes.build_note(truncate_label(caption, _MAX_FOOTER_LENGTH)),
    }
    return compile_document(document, "pdf")


def _build_sections(state: State, tabs: Sequence[str] | None) -> dict[str, list[_Item]]:
    snapshot, view_types = state.get_snapshot(), get_view_types(state.data)
    cells = [(position, view_type) for view_type in view_types for position in view_type.positions]
    cells.sort(key=lambda cell: get_position_sort_key(cell[0]))
    all_tabs = list(dict.fromkeys(position.tab for position, _ in cells))
    for tab in set(tabs or ()) - set(all_tabs):
        raise InputError(format_unknown_name("tab", tab, all_tabs))
    tabs = [tab for tab in all_tabs if tab in (tabs or (*DEFAULT_TABS, state.tab))]
    # A view that is on several tabs is printed on the first.
    first_tabs = {cell[1]: cell[0].tab for cell in reversed(cells) if cell[0].tab in tabs}
    sections = {"Scores": _build_score_tables(snapshot)}
    for tab in track_progress("Computing the report", tabs, len(tabs)):
        tab_cells = [cell for cell in cells if cell[0].tab == tab == first_tabs.get(cell[1])]
        rows = list(_build_card_rows(state, tab_cells))
        sections[tab] = [*([row for row in rows if any(card.available for card in row)] or rows)]
    title = "Worst tiles" if snapshot.engine.schema.spatial else "The first misclassified images"
    sections[title] = _build_worst_tiles(state, {view.slug: view for view in view_types})
    return sections


def _build_card_rows(state: State, cells: list[_Cell]) -> Iterator[list[ViewLayout]]:
    full_width_rows = [[cell] for cell in cells if cell[1].slug in FULL_WIDTH_SLUGS]
    cells = [cell for cell in cells if cell[1].slug not in FULL_WIDTH_SLUGS]
    rows = [list(row) for _, row in groupby(cells, lambda cell: cell[0].row)]
    has_many_classes = len(state.data.legend) > _MAX_CLASSES_FOR_THREE_COLUMNS
    if has_many_classes and any(len(row) > 2 for row in rows):
        rows = [list(pair) for pair in batched(cells, 2, strict=False)]
    for row in [*rows, *full_width_rows]:
        widths = nodes.split_width([position.weight for position, _ in row], _CONTENT_WIDTH, _GAP)
        height: float = max(position.height for position, _ in row)
        if height <= _HALF_PAGE_HEIGHT + 100:
            height = min(height + 20, _HALF_PAGE_HEIGHT)
        height = max(height, *(compute_min_height(view_type, state) for _, view_type in row))
        yield [
            build_layout_or_placeholder(view_type(state), width, min(height, _MAX_CARD_HEIGHT))
            for (_, view_type), width in zip(row, widths, strict=True)
        ]


def _build_score_tables(snapshot: StateSnapshot) -> list[_Item]:
    result, legend = compute_confusion_matrix(snapshot.engine, snapshot.scope), snapshot.legend
    overall_row = [
        "Within the selection's conditions" if snapshot.scope else "All",
        f"{result.matrix.sum():,}",
        *(format_estimate(result.intervals[name]) for name in OVERALL_METRICS),
    ]
    class_rows: list[list[Text]] = [
        [
            Span(label, swatch=colour),
            f"{result.matrix[index].sum():,}",
            *(format_estimate(result.intervals[name][index]) for name in SCORE_NAMES),
        ]
        for index, (label, colour) in enumerate(zip(legend.labels, legend.colours, strict=True))
    ]
    unit = f"{snapshot.engine.schema.unit.capitalize()}s"
    overall_titles = [OVERALL_METRIC_TITLES[name] for name in OVERALL_METRICS]
    return [
        Table(["", unit, *overall_titles], [overall_row]),
        Table(["Class", unit, *SCORE_NAMES.values()], class_rows),
    ]


def _build_worst_tiles(state: State, view_types: dict[str, type[View]]) -> list[_Item]:
    state = provenance.clone_state(
        state, sort="error_rate", worse_than=None, tile=None, zoom=None, view_settings={}
    )
    is_spatial = state.get_snapshot().engine.schema.spatial
    if not is_spatial:
        state.where = state.selection & ERROR_PREDICATE
    snapshot = state.get_snapshot()
    engine, ranking = snapshot.engine, snapshot.ranking
    error_counts, correct_counts = engine.count(["tile", "correct"], snapshot.scope).T
    indices = [index for index in ranking.order[:_LISTED_TILE_COUNT] if error_counts[index]]
    if not indices:
        return []
    items: list[_Item] = []
    if gallery_type := view_types.get("gallery"):
        position = GridPosition("Worst", height=330 if is_spatial else 640)
        items += _build_card_rows(state, [(position, gallery_type)])
    if not is_spatial:
        return items
    rows = [
        (
            engine.tiles[index],
            _format_most_frequent_error(snapshot, engine.tiles[index]),
            f"{error_counts[index] + correct_counts[index]:,}",
            f"{error_counts[index]:,}",
            format_score(ranking.score[index]),
        )
        for index in indices
    ]
    header = ["Tile", "Most frequent error", "Pixels", "Errors", "Error rate"]
    items.append(Table(header, rows, text_columns=2))
    for index in indices[:_PLOTTED_TILE_COUNT] if "tile" in view_types else ():
        view = view_types["tile"](provenance.clone_state(state, tile=engine.tiles[index]))
        card = build_layout_or_placeholder(view, _CONTENT_WIDTH, _HALF_PAGE_HEIGHT)
        items.append([replace(card, title=f"Error rate {format_score(ranking.score[index])}")])
    return items


def _format_most_frequent_error(snapshot: StateSnapshot, tile: str) -> str:
    where = snapshot.scope & MembershipPredicate.from_values("tile", tile)
    matrix, labels = snapshot.engine.count_matrix(where), snapshot.legend.predicted_labels
    row, column = find_largest_confusions(matrix)[0]
    return f"{labels[row]} → {labels[column]} ({matrix[row, column]:,})"


def _build_front_node(snapshot: StateSnapshot) -> nodes.Node:
    fields = [
        (Span(name, "muted"), truncate_label(text, _MAX_TEXT_LENGTH))
        for name, text in provenance.format_record(snapshot).items()
    ]
    notes = [
        Span(truncate_label(note, _MAX_TEXT_LENGTH), "muted")
        for note in provenance.get_sanitized_notes(snapshot)[:_MAX_NOTE_COUNT]
    ]
    contents = {
        "Data": nodes.build_table(Table(["", ""], fields, text_columns=2)),
        "Method": nodes.build_text([*provenance.format_conventions(snapshot), *notes], gap=5),
    }
    columns = [
        nodes.build_column([nodes.build_heading(title, size=16), content], 3)
        for title, content in contents.items()
    ]
    row = nodes.build_row(columns, nodes.split_width([1, 1], _CONTENT_WIDTH, 2 * _GAP), 2 * _GAP)
    subject = provenance.append_synthetic_suffix(provenance.format_subject(snapshot), snapshot)
    title = nodes.build_span(Span(f"Errors of {subject}", "strong"), 24)
    return {"title": title, "children": [row]}


def _build_section_node(title: str, items: list[_Item]) -> nodes.Node:
    match items:
        case [[ViewLayout() as card], *other_items] if card.title == title:
            items = [[replace(card, title="")], *other_items]
    children = [
        nodes.build_table(item) if isinstance(item, Table) else _build_cards_node(item)
        for item in items
    ]
    return {"title": nodes.build_span(Span(title, "strong"), 18), "children": children}


def _build_cards_node(cards: list[ViewLayout]) -> nodes.Node:
    # A long table beside another card is truncated, or it would leave most of a page empty.
    columns = [
        nodes.build_column(
            [
                nodes.build_heading(card.title, card.settings),
                build_content_node(card, card.height if len(cards) > 1 else _MAX_CARD_HEIGHT),
            ],
            3,
        )
        for card in cards
    ]
    return nodes.build_row(columns, [card.width for card in cards], _GAP)
