"""Export of the files for a GIS: agreement maps and zones."""

from importlib.util import find_spec
from pathlib import Path

from explorer.core.selection import Selection
from explorer.engine.query_engine import QueryEngine


def can_write_gis_files(engine: QueryEngine) -> bool:
    """Return whether any tile has coordinates, and the `geo` extra is installed."""
    return any(map(engine.source.get_footprint, engine.tiles)) and bool(find_spec("rasterio"))


def write_gis_files(engine: QueryEngine, where: Selection, directory: Path) -> None:
    """Write the agreement maps and any zones' scores, over the scope of `where`."""
    from explorer.export.agreement import write_agreement_maps

    write_agreement_maps(engine, engine.get_scope(where), directory)
    if engine.source.zones:
        from explorer.export.zone_files import write_zone_files

        write_zone_files(engine, where, directory)
