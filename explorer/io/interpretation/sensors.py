"""Band numbers mean different things for each sensor. This gives them their common names."""

import re
from collections.abc import Sequence

_TM = {"1": "blue", "2": "green", "3": "red", "4": "nir", "5": "swir1", "7": "swir2"}
_OLI = {"2": "blue", "3": "green", "4": "red", "5": "nir", "6": "swir1", "7": "swir2"}
_MSI = {"2": "blue", "3": "green", "4": "red", "8": "nir", "11": "swir1", "12": "swir2"}
_BANDS = {"sentinel2": _MSI, "hls_s30": _MSI, "landsat457": _TM, "landsat89": _OLI, "hls_l30": _OLI}
_PRODUCT_NAMES = {
    "hls_l30": r"HLS\.L30\.",
    "hls_s30": r"HLS\.S30\.",
    "sentinel2": r"S2[A-D]_(MSIL|OPER|T?\d\d[A-Z]{3}|\d{8}|B\d)|T\d\d[A-Z]{3}_\d{8}T\d{6}_",
    "landsat89": r"L[CO]0?[89]_?(L[12]|\d{6})",
    "landsat457": r"L(T0?[45]|E0?7)_?(L[12]|\d{6})",
}
_SYNONYMS = {"swir16": "swir1", "swir22": "swir2", "swir_1": "swir1", "swir_2": "swir2"}
BAND_NUMBER = re.compile(r"(?:sr_|toa_)?b0?(\d+a?)")


def identify_sensor(names: Sequence[str], path: str) -> str | None:
    """Return the sensor that a product name in `path`, or a band that only it has, identifies."""
    for part in reversed(path.split("/")[-6:]):
        for sensor, pattern in _PRODUCT_NAMES.items():
            if re.search(rf"(?<![A-Za-z0-9])(?:{pattern})", part):
                return sensor
    numbers = {match[1] for name in names if (match := BAND_NUMBER.fullmatch(name))}
    # Landsat ends at band 11. Bands 1 to 12 without 8A are only numbered, as are 1 to 13.
    has_band_12 = "12" in numbers and "13" not in numbers and len(numbers) < 12
    return "sentinel2" if "8a" in numbers or has_band_12 else None


def to_common_names(names: Sequence[str], sensor: str | None) -> tuple[str, ...]:
    common = [_SYNONYMS.get(name, name) for name in names]
    if sensor:
        numbers = [match and match[1] for match in map(BAND_NUMBER.fullmatch, names)]
        common = [
            _BANDS[sensor].get(n or "", name) for n, name in zip(numbers, common, strict=True)
        ]
        narrow_nir = [i for i, name in enumerate(names) if name == "nir08" or numbers[i] == "8a"]
        if narrow_nir and "nir" not in common:
            common[narrow_nir[0]] = "nir"
    return tuple(common if len(set(common)) == len(common) else names)
