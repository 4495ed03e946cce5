"""What an item's metadata says about its day, sensor, bands and cloud mask."""

import datetime
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from explorer.core.errors import InputError, format_unknown_name, import_optional_dependency
from explorer.core.scene import Raster
from explorer.core.schema import Footprint
from explorer.io.formats.rasters import open_raster
from explorer.io.interpretation.sensors import identify_sensor, to_common_names
from explorer.io.names import to_identifier
from explorer.io.pairing.file_names import ROLE_WORDS
from explorer.io.stac.documents import ItemDocument

_SENSOR_PATTERNS = {
    "hls_l30": r"hls[-_.]?l30|hls2-l30",
    "hls_s30": r"hls[-_.]?s30|hls2-s30",
    "sentinel2": r"sentinel[-_ ]?2",
    "landsat89": r"landsat[-_ ]?[89]",
    "landsat457": r"landsat[-_ ]?[457]",
}
_BAND_ARRAYS = ("eo:bands", "raster:bands", "bands")
_AUXILIARY_KEYS = re.compile(
    r"visual|tci|.*preview|thumbnail|overview|aot|wvp|snow|[sv][az]a|qa.*|.*_qa", re.I
)
_AUXILIARY_ROLES = {"visual", "overview", "thumbnail", "metadata", "saturation", "snow-ice"}


@dataclass(frozen=True)
class Band:
    """One plane of an asset. Its value is stored * scale + offset."""

    name: str
    path: str
    plane: int
    dtype: str
    nodata: float | None
    scale: float
    offset: float
    mask_type: str | None = None


class Item:
    """Parsed by pystac and odc-stac. No asset is opened until its bands are read."""

    def __init__(self, document: ItemDocument, selected_keys: Sequence[str]) -> None:
        pystac, odc_stac = (import_optional_dependency(n, "geo") for n in ("pystac", "odc.stac"))
        content, self.origin, self._selected_keys = document.content, document.origin, selected_keys
        self.id, self._assets = str(content.get("id")), content["assets"]
        # odc-stac requires a name for each band, which the specification does not.
        assets = {
            key: {name: value for name, value in asset.items() if name not in _BAND_ARRAYS}
            | {"href": str(asset["href"])}
            for key, asset in self._assets.items()
        }
        try:
            item = pystac.Item.from_dict({"geometry": None} | content | {"assets": assets})
            parsed = odc_stac.parse_item(item, asset_absolute_paths=False)
            time = parsed.nominal_datetime
            # Passes over the Pacific span midnight UTC. Midnight itself stands for a plain date.
            self.day = f"{time if time.time() == datetime.time() else parsed.solar_date:%Y_%m_%d}"
        except Exception as error:  # neither library has one exception class
            raise self._create_error(f"is not valid ({type(error).__name__}: {error})") from None
        self.timestamp = time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp()
        self._properties, self._sources = content["properties"], parsed.bands
        self._keys = list(dict.fromkeys(key for key, _ in parsed.bands))
        platform = map(self._properties.get, ("platform", "constellation"))
        text = " ".join(map(str, (self.id, item.collection_id, *platform)))
        sensors = (s for s, pattern in _SENSOR_PATTERNS.items() if re.search(pattern, text, re.I))
        band_names = [to_identifier(key, "band") for key in self._keys]
        self.sensor = next(sensors, None) or identify_sensor(band_names, self.id)
        for key in selected_keys:
            if key not in self._keys:
                problem = format_unknown_name("raster asset", key, self._keys).rstrip(".")
                raise self._create_error(f"lacks an asset. {problem}")
        if not self._keys:
            raise self._create_error("has no raster asset")

    @cached_property
    def grid(self) -> Footprint:
        key = [*self._selected_keys, *self._keys][0]
        if (box := self._sources[key, 1].geobox) is not None and box.crs is not None:
            return Footprint(box.crs.to_wkt(), tuple(box.transform)[:6], tuple(box.shape))
        grid = self._open_asset(key).grid
        assert grid is not None
        return grid

    def read_image_bands(self, sensor: str | None) -> list[Band]:
        """`sensor` is the declared one."""
        keys = self._selected_keys or self._find_image_keys()
        planes = []
        for key in keys:
            raster = self._open_asset(key)
            for plane, fields in enumerate(self._get_band_fields(key, raster)):
                stored_name = fields.get("name") or [*raster.band_names, None][plane]
                name = key if raster.count == 1 else stored_name or f"{key}_{plane + 1}"
                planes.append((key, raster, plane, fields, name))
        # Sentinel-2 has three bands whose common name is `rededge`.
        counts = Counter(fields.get("common_name") for *_, fields, _ in planes)
        unique = {common for common, count in counts.items() if common and count == 1}
        names = [f["common_name"] if f.get("common_name") in unique else n for *_, f, n in planes]
        names = [to_identifier(name, "band") for name in names]
        if len(set(names)) < len(names):
            raise self._create_error("has two bands of one name. Select assets, as PATH#red,nir")
        pairs = zip(to_common_names(names, sensor or self.sensor), planes, strict=True)
        return [self._create_band(name, *plane[:4]) for name, plane in pairs]

    def read_mask_bands(self, mask_type: str | None, use_selection: bool) -> list[Band]:
        """Return the cloud mask, if any. Of several, that of the declared `mask_type`."""
        keys = self._selected_keys if use_selection else ()
        keys = keys or sorted(
            filter(self._is_mask, self._keys),
            key=lambda key: (
                mask_type is not None and self._get_mask_type(key) not in (mask_type, None),
                self._get_mask_type(key) is None,
                self._is_jpeg_2000(key),
            ),
        )
        for key in keys:
            if (raster := self._open_asset(key)).count > 1:
                raise self._create_error(f"has {raster.count} bands in its cloud mask '{key}'")
            return [
                self._create_band("clouds", key, raster, 0, self._get_band_fields(key, raster)[0])
            ]
        return []

    def _find_image_keys(self) -> list[str]:
        """Catalogues repeat bands in composites and in other formats; each is taken once."""
        keys = [key for key in self._keys if not self._is_mask(key)]
        keys = [
            key
            for key in keys
            if not _AUXILIARY_KEYS.fullmatch(key)
            and _AUXILIARY_ROLES.isdisjoint(self._get_roles(key))
        ] or [key for key in keys if key == "visual"]
        names = {key: self._get_spectral_names(key) for key in keys}
        if not any(names.values()):
            return keys
        seen, selected = set[str](), set()
        for key in sorted(keys, key=lambda key: (len(names[key]), self._is_jpeg_2000(key))):
            if not seen.issuperset(names[key]):
                seen.update(names[key])
                selected.add(key)
        return [key for key in keys if key in selected]

    def _get_spectral_names(self, key: str) -> list[str]:
        return [
            fields.get("name") or fields.get("common_name") or key
            for fields in self._get_band_fields(key)
            if fields.keys() & {"name", "common_name", "center_wavelength"}
        ]

    def _get_band_fields(self, key: str, raster: Raster | None = None) -> list[dict[str, Any]]:
        """Merge the band arrays of STAC 1.0 and 1.1, and drop the extensions' prefixes."""
        asset = self._assets[key]
        arrays = [array for name in _BAND_ARRAYS if (array := asset.get(name))]
        count = raster.count if raster else max(map(len, arrays), default=1)
        if not all(isinstance(band, dict) for array in arrays for band in array):
            raise self._create_error(f"has bands in '{key}' that are not JSON objects")
        if raster and any(len(array) != count for array in arrays):
            raise self._create_error(f"lists other bands in '{key}' than the {count} of its file")
        inherited = {
            name: value
            for name, value in (self._properties | asset).items()
            if name in ("nodata", "raster:scale", "raster:offset", "eo:common_name")
        }
        return [
            {
                name.rpartition(":")[2]: value
                for fields in (inherited, *(band for array in arrays for band in array[i : i + 1]))
                for name, value in fields.items()
                if value is not None
            }
            for i in range(count)
        ]

    def _create_band(
        self, name: str, key: str, raster: Raster, plane: int, fields: dict[str, Any]
    ) -> Band:
        scale, offset = [*raster.scales, 1][plane], [*raster.offsets, 0][plane]
        try:
            if fields.keys() & {"scale", "offset"}:
                scale, offset = fields.get("scale", scale), fields.get("offset", offset)
            elif (scale, offset) == (1, 0) and name != "clouds" and raster.dtype == "uint16":
                scale, offset = self._get_baseline_calibration()
            nodata = fields.get("nodata", raster.nodata)
            numbers = None if nodata is None else float(nodata), float(scale), float(offset)
            if not numbers[1] > 0:
                raise ValueError(f"scale is {scale}")
        except (TypeError, ValueError) as error:
            raise self._create_error(f"has an invalid number in '{key}' ({error})") from None
        path = self._assets[key]["href"]
        return Band(name, path, plane, raster.dtype.name, *numbers, self._get_mask_type(key))

    def _get_baseline_calibration(self) -> tuple[float, float]:
        """From processing baseline 04.00, Sentinel-2 stores reflectance * 10,000 + 1,000."""
        if (baseline := self._properties.get("s2:processing_baseline")) is None:
            return 1, 0
        is_applied = self._properties.get("earthsearch:boa_offset_applied")
        return 1e-4, -0.1 if float(baseline) >= 4 and not is_applied else 0

    def _get_mask_type(self, key: str) -> str | None:
        text = f"{key} {self._assets[key].get('title', '')}"
        if re.search(r"(?<![a-z])scl(?![a-z])|scene classification", text, re.I):
            return "scl"
        if re.search(r"qa[-_]pixel|pixel quality assessment", text, re.I):
            return "landsat_qa"
        # Outside HLS, a mask called `fmask` holds class codes and not bits.
        if key == "Fmask" or (key.lower() == "fmask" and str(self.sensor).startswith("hls")):
            return "hls_fmask"
        return "qa60" if key.lower() == "qa60" else None

    def _is_mask(self, key: str) -> bool:
        is_named = re.fullmatch(rf"{ROLE_WORDS['clouds']}|.*fmask", key, re.I)
        return bool(self._get_mask_type(key) or is_named or "cloud" in self._get_roles(key))

    def _get_roles(self, key: str) -> list[str]:
        return self._assets[key].get("roles") or []

    def _is_jpeg_2000(self, key: str) -> bool:
        return self._assets[key]["href"].lower().endswith(".jp2")

    def _open_asset(self, key: str) -> Raster:
        if (raster := open_raster(self._assets[key]["href"])).grid is None:
            raise InputError(f"{raster.origin}: is not georeferenced, so it cannot be placed.")
        return raster

    def _create_error(self, problem: str) -> InputError:
        return InputError(f"{self.origin}: the STAC item '{self.id}' {problem}.")
