"""The files that GDAL and OGR read beside a raster or vector file."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from explorer.core.errors import InputError
from explorer.core.files import get_file_signature
from explorer.io.urls import Url

WORLD_FILE_SUFFIXES = (".wld", ".tfw", ".tifw", ".tiffw", ".j2w", ".jp2w", ".pgw", ".pngw")
_SIDECAR = re.compile(
    r"(.*?)(?:\.(?:tiff?|geotiff|jp2|png|bmp|gif|jpe?g|webp|gpkg))?"
    r"(?:(?:\.(?:aux\.xml|aux|msk|ovr|tab|prj|vat\.dbf|dbf|shx|cpg|wld|[tjpbg]\w{1,3}w))+|-wal)",
    re.S,
)


def find_sidecars(path: str) -> list[str]:
    """Return the existing sidecar files of `path`. None is looked for beside a URL."""
    if isinstance(path, Url):
        return []
    directory, _, name = path.rpartition(os.sep)
    return _get_sidecar_index(directory or os.sep).get(name.rpartition(".")[0].lower(), [])


def sign_file(path: str) -> str:
    """Return text that changes whenever the file or one of its sidecars does."""
    if isinstance(path, Url):
        return f"{path}:{path.storage.get_signature(path)}"
    paths = (path, *find_sidecars(path))
    return ",".join(f"{file.rpartition(os.sep)[2]}:{get_file_signature(file)}" for file in paths)


def _get_sidecar_index(directory: str) -> dict[str, list[str]]:
    """One listing replaces a dozen failing `stat` calls for each file."""
    try:
        modified_ns = os.stat(directory).st_mtime_ns  # noqa: PTH116
    except OSError:
        return {}
    # A second change within the timestamp's resolution would not alter the cache key.
    resolution_ns = 20_000_000 if modified_ns % 1_000_000_000 else 2_000_000_000
    is_recent = abs(time.time_ns() - modified_ns) < resolution_ns
    return _list_sidecars(directory, time.time_ns() if is_recent else modified_ns)


@lru_cache(maxsize=256)
def _list_sidecars(directory: str, _version: int) -> dict[str, list[str]]:
    sidecars = defaultdict(list)
    with suppress(OSError):
        for name in sorted(os.listdir(directory)):  # noqa: PTH208
            if not name.endswith((".tif", ".png", ".npy")) and (
                match := _SIDECAR.fullmatch(name.lower())
            ):
                sidecars[match[1]].append(f"{directory}{os.sep}{name}")
    return dict(sidecars)


class AuxiliaryMetadata(NamedTuple):
    """Band 1 of a GDAL `.aux.xml` file. Rasterio exposes no category names or attribute table."""

    nodata: float | None
    class_names: dict[int, str]
    is_georeferenced: bool


def read_auxiliary_metadata(path: str) -> AuxiliaryMetadata:
    sidecars = find_sidecars(path)
    has_world_file = any(sidecar.lower().endswith(WORLD_FILE_SUFFIXES) for sidecar in sidecars)
    if (xml_path := f"{path}.aux.xml") not in sidecars:
        return AuxiliaryMetadata(None, {}, has_world_file)
    from xml.etree import ElementTree

    try:
        root = ElementTree.parse(xml_path).getroot()
        band = "PAMRasterBand[@band='1']"
        names = dict(enumerate(item.text for item in root.iterfind(f"{band}/CategoryNames/*")))
        table = f"{band}/GDALRasterAttributeTable"
        columns = [
            (item.findtext("Name", ""), item.findtext("Type"), item.findtext("Usage"))
            for item in root.iterfind(f"{table}/FieldDefn")
        ]
        rows = [[cell.text for cell in row] for row in root.iterfind(f"{table}/Row")]
        names |= parse_attribute_table(columns, rows)
        nodata = root.findtext(f"{band}/NoDataValue")
        return AuxiliaryMetadata(
            float(nodata) if nodata else None,
            {code: name.strip() for code, name in names.items() if name and name.strip()},
            has_world_file or root.find("GeoTransform") is not None,
        )
    except (ElementTree.ParseError, OSError, ValueError, IndexError) as error:
        raise InputError(f"{xml_path}: cannot be read as GDAL metadata ({error}).") from error


def parse_attribute_table(
    columns: Sequence[tuple[str, str | None, str | None]], rows: list[list[str | None]]
) -> dict[int, str | None]:
    """`columns` are (name, GDALRATFieldType, GDALRATFieldUsage). Type 2 is text."""
    texts = [index for index, (_, kind, _) in enumerate(columns) if kind == "2"]
    names = [i for i in texts if columns[i][2] == "2" or re.search("(?i)class|name", columns[i][0])]
    values = [i for i, (n, _, usage) in enumerate(columns) if usage == "5" or n.lower() == "value"]
    if not (names := names or texts * (len(texts) == 1)):
        return {}
    return {
        int(float(row[values[0]] or 0)) if values else index: row[names[0]]
        for index, row in enumerate(rows)
    }
