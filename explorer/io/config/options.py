"""The model of the input options: keywords of `open_dataset`, dataset.toml keys and CLI options."""

# ruff: noqa: RUF009 - `_define_option` returns a `field`

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from explorer.core.errors import InputError
from explorer.core.labels import LabelMapping
from explorer.core.legend import ClassStyle

FILENAME = "dataset.toml"
FORMAT_VERSION = 1
ROLES = ("truth", "pred", "image", "clouds", "prob", "confidence", "layers")
ALL_DATES = "all"

if (
    TYPE_CHECKING
):  # pydantic takes 0.1 s to import, so it loads only if there is an option to validate
    from explorer.io.config.types import (
        Band,
        BandNumber,
        BoundaryWidth,
        ByDate,
        Categories,
        Choice,
        Classes,
        CloudMaskType,
        Code,
        Colour,
        Date,
        Dates,
        FeatureName,
        Flag,
        Fraction,
        Integer,
        LabelType,
        NewCode,
        Nodata,
        Number,
        Paths,
        PathText,
        Positive,
        Sensor,
        Several,
        Text,
        TileSize,
        Unique,
    )


def _define_option(metavar: str, description: str, default: Any = None) -> Any:
    """`metavar` also tells the command line how to parse the option's text."""
    metadata = {"title": metavar, "description": description}
    return field(default_factory=lambda: copy(default), metadata=metadata)


@dataclass(frozen=True, eq=False)
class Options:
    """What the user declares about the data. docs/data-formats.md describes each field."""

    classes: Classes = _define_option(
        "NAMES", "Class names from code 0, or with their codes: 1=Forest,2=Water.", {}
    )
    ignore: Several[Integer] | None = _define_option(
        "CODES", "Stored values that are no class, or 'none'. Replaces the default rule."
    )
    ignore_colours: Several[Colour] = _define_option("NAMES", "Mask colours that are no class.", ())
    recode: dict[str, dict[Code, NewCode]] = _define_option(
        "SIDE:OLD=NEW", "Renumber truth, pred, all or a model: pred:1=0,5=2.", {}
    )
    truth_type: LabelType | None = _define_option("TYPE", "labels, scores or colours.")
    pred_type: LabelType | None = _define_option("TYPE", "labels, scores or colours.")
    truth_band: BandNumber | None = _define_option("N", "The truth's band of class codes, from 1.")
    pred_band: BandNumber | None = _define_option("N", "The prediction's band, from 1.")
    score_type: Choice[Literal["probabilities", "logits"]] | None = _define_option(
        "TYPE", "probabilities or logits."
    )
    score_threshold: Fraction | None = _define_option("X", "For one band of scores. Default 0.5.")
    score_scale: Positive | None = _define_option(
        "X", "The stored value of probability 1 in one band of scores."
    )
    prob_classes: Unique[Code] | None = _define_option(
        "CODES", "The stored code of each score plane."
    )
    truth_field: Text | None = _define_option(
        "NAME", "The field of vector truth that holds the class."
    )
    truth_layer: Text | None = _define_option("NAME", "The layer of a GeoPackage that has several.")
    id_field: Text | None = _define_option(
        "NAME", "The field of vector truth that holds polygon ids."
    )
    background: Code | None = _define_option("N", "The class of pixels under no vector feature.")
    bands: Unique[Band] = _define_option("NAMES", "The imagery's bands: blue,green,red,nir.", ())
    sensor: Sensor | None = _define_option(
        "NAME", "sentinel2, landsat457, landsat89, hls_l30 or hls_s30: names bands such as B08."
    )
    dates: Dates = _define_option("NAMES", "The dates of the imagery and cloud masks.", ())
    gaps: Several[Date] | None = _define_option(
        "NAMES", "Dates that do not follow the previous one."
    )
    offset: ByDate[Number] = _define_option(
        "NUMBERS", "Added to stored imagery: one, one a band, or DATE=X,DATE=X.", {}
    )
    scale: ByDate[Positive] = _define_option("NUMBERS", "Multiplies imagery after the offset.", {})
    image_nodata: Nodata | None = _define_option("X", "The imagery's nodata value, or 'none'.")
    cloud_mask: CloudMaskType | None = _define_option(
        "TYPE", "binary, scl, qa60, landsat_qa, hls_fmask or probability."
    )
    cloudy_values: Several[Integer] | None = _define_option("CODES", "The mask's cloudy values.")
    cloud_threshold: Fraction | None = _define_option(
        "X", "The lowest cloudy probability. Default 0.5."
    )
    cloud_scale: Positive | None = _define_option("X", "The stored value of cloud probability 1.")
    cloud_nodata: Nodata | None = _define_option("X", "The cloud mask's nodata value, or 'none'.")
    pixel_size: Positive | None = _define_option("X", "In metres. Default: from the CRS.")
    boundary_width: BoundaryWidth | None = _define_option(
        "N", "The maximum distance in pixels of a boundary error."
    )
    tile_size: TileSize | None = _define_option(
        "N", "Cut scenes into tiles of this many pixels a side."
    )
    tile_metadata: PathText | None = _define_option(
        "FILE", "A table with a 'tile' column. Its other columns become features."
    )
    zones: PathText | None = _define_option("FILE", "Polygons, such as districts: gives 'zone'.")
    zone_field: Text | None = _define_option("NAME", "The field that holds each zone's name.")
    zone_layer: Text | None = _define_option("NAME", "The zones' layer, if the file has several.")
    embeddings: PathText | dict[Text, PathText] | None = _define_option(
        "[NAME=]PATH", "Vectors for each image, tile, patch or pixel, of all models or of NAME."
    )
    categories: Categories = _define_option(
        "NAMES", "Numeric layers and columns that are categories.", {}
    )
    quantities: Several[FeatureName] = _define_option(
        "NAMES", "Layers and columns that are quantities, not ids.", ()
    )
    groups: dict[str, Several[Text]] | FeatureName = _define_option(
        "GROUP=TILES", "Tiles that are resampled together: north=n_*, or a column's name.", {}
    )
    paths: Paths = field(default_factory=dict)  # type: ignore[assignment]
    version: Integer = FORMAT_VERSION
    example: Flag = False


@dataclass(frozen=True, eq=False)
class Config(Options):
    """The options in effect for one model, merged from files and arguments."""

    origins: dict[str, str] = field(default_factory=dict, repr=False)
    """The file that set each key, or "Options"."""
    example_path: str | None = field(default=None, repr=False)
    """The shipped example, if it is among the files."""

    @property
    def cache_key(self) -> str:
        """Everything that changes the values read. Renaming or regrouping keeps the index."""
        styles = dict.fromkeys(self.classes, ClassStyle())
        # Each tile's fingerprint holds its window.
        update: dict[str, Any] = {"classes": styles, "groups": {}, "paths": {}, "tile_size": None}
        # These are in the cache keys of the features that they affect.
        update |= {"tile_metadata": None, "categories": {}, "quantities": ()}
        update |= dict.fromkeys(("zones", "zone_field", "zone_layer", "embeddings"))
        return repr(replace(self, **update))

    @property
    def declared_options(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self.origins if key != "paths"}

    @property
    def embedding_paths(self) -> list[str]:
        """The files that a backend must not take for predictions."""
        value = self.embeddings
        return list(value.values()) if isinstance(value, dict) else [value] if value else []

    @property
    def class_names(self) -> dict[int, str]:
        return {code: style.name for code, style in self.classes.items() if style.name}

    def create_error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.origins.get(key, FILENAME)}: '{key}' {problem}")

    def get_label_mapping(self, model: str | None = None) -> LabelMapping:
        """Return the declared mapping of a model's predictions, or with None of the truth."""
        sides = ("truth",) if model is None else (model, "pred")
        side_recode = next((self.recode[side] for side in sides if side in self.recode), {})
        shared = self.recode.get("all", {})
        recode = shared | {old: shared.get(new, new) for old, new in side_recode.items()}
        ignore = self.ignore and tuple(value for value in self.ignore if value not in side_recode)
        return LabelMapping(ignore, tuple(self.classes), recode)
