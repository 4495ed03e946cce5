"""Cloud masks: which stored values are cloudy, and which are no observation.

Cloud, cirrus and cloud shadow are cloudy in every product.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from explorer.core.errors import InterpretationError
from explorer.core.scene import Block, Raster
from explorer.core.source import Fact
from explorer.io.config.options import Config
from explorer.io.interpretation.scanning import ScoreExtractor, TileSet
from explorer.io.interpretation.scores import BandScale, infer_band_scale
from explorer.io.interpretation.values import (
    count_data_planes,
    find_distinct,
    get_mask,
    has_scale_tags,
)
from explorer.io.names import split_words

_MAX_DEFECTIVE_FRACTION = 0.01
_CLOUDY_NAME = re.compile(r"cloud|cirrus|^shadows?$")
_CLEAR_NAME = re.compile(r"(?:^|_)(?:no|not|non|un|without)_?cloud|free|less|clear|adjacent")
_NODATA_NAME = re.compile(r"no_?data|fill|missing|unobserved|not_observed")


class MaskType(NamedTuple):
    """Tests of one stored integer."""

    is_defined: Callable[[int], object]
    is_cloudy: Callable[[int], object]
    fill_values: tuple[int, ...] = ()


MASK_TYPES = {
    "binary": MaskType(lambda value: value in (0, 1, 255), bool),
    # ESA, Sentinel-2 Level-2A Algorithm Theoretical Basis Document (S2-PDGS-MPC-ATBD-L2A), scene
    # classification: 0 no data, 3 cloud shadow, 8 and 9 cloud, 10 thin cirrus, 11 snow or ice.
    "scl": MaskType(lambda value: 0 <= value <= 11, lambda value: value in (3, 8, 9, 10), (0,)),
    # The Sentinel-2 Level-1C cloud mask, as the Earth Engine Data Catalog encodes it
    # (COPERNICUS/S2_HARMONIZED, band QA60): bit 10 opaque cloud, bit 11 cirrus.
    "qa60": MaskType(lambda value: value in (0, 1024, 2048, 3072), bool),
    # USGS, Landsat Collection 2 Level-2 Science Product Guides (LSDS-1618, LSDS-1619), QA_PIXEL:
    # bit 0 fill, 1 dilated cloud, 2 cirrus, 3 cloud, 4 shadow. Bits 8-13 hold three confidences,
    # each set in every observed pixel. That rules out Collection 1, and 0 is a clipped file's fill.
    "landsat_qa": MaskType(
        lambda value: 0 < value < 1 << 16 and all(value >> bit & 3 for bit in (8, 10, 12)),
        lambda value: value & 0b11100,
        (0, 1),
    ),
    # NASA, Harmonized Landsat Sentinel-2 (HLS) Product User Guide, version 2.0, Fmask: bit 0 cirrus
    # (reserved), 1 cloud, 2 adjacent to cloud or shadow, 3 shadow; 255 is fill.
    "hls_fmask": MaskType(lambda value: 0 <= value < 255, lambda value: value & 0b1011, (255,)),
}


@dataclass(frozen=True)
class CloudDecoder:
    mask_type: str | None = "binary"
    """None if `cloudy_values` alone defines the mask."""
    cloudy_values: tuple[int, ...] | None = None
    nodata: float | str | None = None
    """Replaces the nodata tag; "none" disables it."""
    threshold: float = 0.5
    scale: BandScale = field(default_factory=BandScale)
    """The stored value of certain cloud: 1 or 255 in a binary mask, or a probability's scale."""

    def decode(self, raster: Raster, block: Block) -> tuple[np.ndarray, np.ndarray | None]:
        """Return (planes, H, W) bool arrays: cloudy, and unobserved (None if nothing is)."""
        values = block.values[: count_data_planes(raster)]
        nodata = raster.nodata if self.nodata is None else self.nodata
        masked = get_mask(raster, block, raster.is_image_file)
        is_binary = self.mask_type == "binary" and self.cloudy_values is None
        is_plain = (
            is_binary and self.scale.value == 1 and nodata in (None, "none") and masked is None
        )
        if is_plain and values.dtype.kind in "bu" and values.max() <= 1:
            return values != 0, None
        if self.nodata is None and nodata == 0 and self._has_one_clear_value:
            raise InterpretationError(
                f"{raster.origin}: tags 0 as nodata, which leaves no value for a clear pixel. If 0 "
                "is clear, give --cloud-nodata none. If it is not observed, give --cloud-nodata 0."
            )
        unobserved = values != values
        if not isinstance(nodata, str | None):
            unobserved |= values == nodata
        if masked is not None:
            unobserved |= masked
        if self.mask_type == "probability":
            scale = 1 / raster.scales[0] if has_scale_tags(raster) else float(self.scale.value)
            for plane, is_void in zip(values, unobserved, strict=True) if self.scale.others else ():
                self.scale.verify(plane[~is_void], raster.origin, "cloud")
            self._check_values(
                raster, values[~unobserved & ((values < 0) | (values > scale * 1.01))]
            )
            return ~unobserved & (values >= self.threshold * scale * (1 - 1e-6)), unobserved
        mask_type = MASK_TYPES.get(self.mask_type or "", MaskType(lambda _: True, bool))
        if self.mask_type in ("scl", "landsat_qa") and self.cloudy_values is None:
            unobserved[self._find_binary_planes(raster, values, unobserved)] = True
        unobserved |= np.isin(values, mask_type.fill_values)
        observed = values[~unobserved]
        distinct = np.unique(
            observed[np.append(True, observed[1:] != observed[:-1])[: observed.size]]
        ).tolist()
        if not all(value % 1 == 0 and mask_type.is_defined(int(value)) for value in distinct):
            self._check_values(raster, np.array(distinct))
        cloudy = self.cloudy_values
        if is_binary and {1, 255} <= {*distinct, self.scale.value}:
            paths = " and ".join(dict.fromkeys([raster.origin, self.scale.origin or raster.origin]))
            raise InterpretationError(
                f"{paths}: the cloud masks hold both 1 and 255. If 255 means no observation, give "
                "--cloud-nodata 255. If it is cloudy, give --cloudy-values 1,255."
            )
        if cloudy is None:
            cloudy = tuple(value for value in distinct if mask_type.is_cloudy(int(value)))
        return ~unobserved & np.isin(values, cloudy), unobserved

    def _find_binary_planes(
        self, raster: Raster, values: np.ndarray, is_nodata: np.ndarray
    ) -> np.ndarray:
        """Return which planes hold only 0 and 1. Raises for one that is probably a binary mask.

        In SCL these values are nodata and defective pixels, which are rare. In QA_PIXEL both are
        fill, but a file uses one of them, and has 16 bits.
        """
        is_binary = ((values <= 1) | is_nodata).all(axis=(1, 2))
        for plane, is_void in zip(values[is_binary], is_nodata[is_binary], strict=True):
            is_fill = self.mask_type != "scl" and plane.itemsize > 1 and plane[~is_void].all()
            if not is_fill and np.mean((plane == 1) & ~is_void) > _MAX_DEFECTIVE_FRACTION:
                raise InterpretationError(
                    f"{raster.origin}: holds only 0 and 1 on one date, unlike the "
                    f"{self.mask_type} mask {self.scale.origin}. If 1 is cloudy, save all the "
                    "masks as one type. If it is fill or a defective pixel, give --cloud-nodata 1."
                )
        return np.asarray(is_binary & (values >= 0).all(axis=(1, 2), where=~is_nodata))

    @property
    def _has_one_clear_value(self) -> bool:
        return self.mask_type in ("binary", "qa60") and self.cloudy_values is None

    def _check_values(self, raster: Raster, values: np.ndarray) -> None:
        """Raise for `values`, which the declared type does not have, and name the types that do."""
        if distinct := find_distinct(values):
            raise create_mask_type_error(raster.origin, self.mask_type, distinct)


def create_mask_type_error(
    origin: str, declared: str | None, values: list[float]
) -> InterpretationError:
    are_integers = not any(value % 1 for value in values)
    fitting = [
        name
        for name, mask_type in MASK_TYPES.items()
        if are_integers
        and all(v in mask_type.fill_values or mask_type.is_defined(int(v)) for v in values)
        if set(values) - {0, 1} or name == "binary"
    ] + ["probability"] * (min(values) >= 0 and max(values) <= 255)
    options = [f"--cloud-mask-type {name}" for name in fitting if name != declared]
    options += ["--cloudy-values with the cloudy codes"] * are_integers
    listed = ", ".join(f"{value:g}" for value in values[:8]) + ", ..." * (len(values) > 8)
    return InterpretationError(
        f"{origin}: holds {listed}, which do not fit its cloud mask type. Give "
        f"{', or '.join([*options, '--cloud-nodata with a value that means no observation'])}. "
        "In Python and dataset.toml, the type is 'cloud_mask'."
    )


def _find_codes(raster: Raster, matches: Callable[[str], object]) -> tuple[int, ...]:
    """Return the stored values whose names, such as CF flag meanings, match."""
    names = raster.class_names.items()
    return tuple(code for code, name in names if matches("_".join(split_words(name))))


def _is_cloudy_name(name: str) -> bool:
    return bool(_CLOUDY_NAME.search(name)) and not _CLEAR_NAME.search(name)


def interpret_clouds(
    tiles: TileSet, config: Config, raster: Raster
) -> tuple[CloudDecoder, list[Fact]]:
    """`raster` is one of the masks."""
    mask_type: str | None = config.cloud_mask or raster.cloud_mask_type
    cloudy_values = config.cloudy_values
    default_origin = "metadata" if raster.cloud_mask_type else "default"
    is_undeclared = mask_type is None and cloudy_values is None and config.cloud_threshold is None
    if is_undeclared and (codes := _find_codes(raster, _is_cloudy_name)):
        cloudy_values, default_origin = codes, "metadata"
    if mask_type is None and cloudy_values is None:
        mask_type = "binary" if config.cloud_threshold is None else "probability"
    nodata, nodata_origin = config.cloud_nodata, config.origins.get("cloud_nodata", "metadata")
    if default_origin == "metadata" and nodata is None and raster.nodata is None:
        nodata = next(iter(_find_codes(raster, _NODATA_NAME.fullmatch)), None)
    threshold = 0.5 if config.cloud_threshold is None else config.cloud_threshold
    extractor, scale = ScoreExtractor(None, nodata), BandScale(config.cloud_scale or 1.0)
    scan = tiles.scan("clouds", extractor)
    if mask_type == "probability" and not (has_scale_tags(raster) or config.cloud_scale):
        scale, untagged = infer_band_scale(tiles, "clouds", extractor)
        # Values that are negative or above 255 are then refused by the decoder.
        scale = BandScale() if isinstance(scale.value, str) else scale
        scale = BandScale(255) if float(scale.value) > 255 else scale
        if untagged is not None and nodata is None and raster.nodata is None:
            nodata, nodata_origin = untagged, "values"
    elif mask_type == "binary" and config.cloudy_values is None:
        value = 255 if 255 in scan.collect_while({0}.issuperset) else 1
        scale = BandScale(value, scan.origins.get(value, ""))
    elif mask_type in ("scl", "landsat_qa", "hls_fmask") and config.cloudy_values is None:
        # These types define 0 and 1, but no real mask of theirs holds nothing else.
        if (values := scan.collect_while({0, 1}.issuperset)) == {0, 1}:
            raise create_mask_type_error(scan.origins[1], mask_type, [0, 1])
        scale = BandScale(1, scan.origins.get(max(values, default=0), ""))
    text = mask_type or "listed values"
    text += f" from 0 to {scale.value:g}, cloudy from {threshold:g}" * (mask_type == "probability")
    text += f"; cloudy: {', '.join(map(str, cloudy_values))}" if cloudy_values else ""
    origin = next(
        (config.origins[k] for k in ("cloud_mask", "cloudy_values") if k in config.origins),
        default_origin,
    )
    facts = [Fact("mask type", text, origin, {"cloud_mask": mask_type} if mask_type else {})]
    if (effective := raster.nodata if nodata is None else nodata) is not None:
        facts.append(Fact("nodata", str(effective).removesuffix(".0"), nodata_origin))
    return CloudDecoder(mask_type, cloudy_values, nodata, threshold, scale), facts
