"""A trained model on disk: one JSON description, and one file of plain arrays for each forest.

    <output>/<tile>.npz, dataset.toml         predictions, as a model directory
    <output>/maps/{pred,prob}/<scene>.tif     the same, if the data had coordinates
    <output>/model/model.json, scores.json
    <output>/model/forests/iteration_<n>.npz
    <output>/model/segments/<tile>.npz

The model's .npz files are two levels deep so that no reader opens them as another model's tiles.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import NonNegativeInt, field_validator, model_validator

from explorer.analysis.reporting import to_jsonable
from explorer.baselines.random_forest.chain import TilePrediction
from explorer.baselines.random_forest.forest import FORMAT_VERSION, Forest
from explorer.baselines.random_forest.inputs import get_feature_names
from explorer.baselines.random_forest.settings import ForestSettings
from explorer.baselines.versioning import VersionedDocument, parse_document
from explorer.core.errors import InputError
from explorer.core.legend import Legend
from explorer.core.schema import Footprint, Schema
from explorer.core.tile import Tile
from explorer.io.writers.native import save_tile

DESCRIPTION_PATH = "model/model.json"
SCORES_PATH = "model/scores.json"
FORESTS_DIRECTORY = "model/forests"
SEGMENTS_DIRECTORY = "model/segments"
MAPS_DIRECTORY = "maps"


class _ModelDescription(VersionedDocument):
    """The contents of model.json."""

    settings: ForestSettings
    bands: tuple[str, ...]
    dates: tuple[str, ...]
    gaps: tuple[NonNegativeInt, ...]
    clouds: bool
    magnitude: float
    classes: Legend
    features: list[str]

    @field_validator("classes")
    @classmethod
    def sort_classes(cls, legend: Legend) -> Legend:
        if not 0 < len(legend.codes) == len(legend.names) == len(legend.colours):
            raise ValueError("codes, names and colours must have the same non-zero length")
        rows = sorted(zip(legend.codes, legend.names, legend.colours, strict=True))
        return Legend(*zip(*rows, strict=True))

    @model_validator(mode="after")
    def check_gaps(self) -> Self:
        if any(gap >= len(self.dates) for gap in self.gaps):
            raise ValueError(f"gaps {self.gaps} must be indices into {len(self.dates)} dates")
        return self


@dataclass(frozen=True)
class SavedModel:
    """A chain of forests, with the settings, bands and classes that it was trained on."""

    settings: ForestSettings
    schema: Schema
    legend: Legend
    magnitude: float
    """The median `compute_magnitude` of the training tiles, to detect inputs in other units."""
    chain: list[Forest]

    def save(self, directory: Path) -> None:
        (directory / FORESTS_DIRECTORY).mkdir(parents=True)
        for stage, forest in enumerate(self.chain):
            forest.save(_get_forest_path(directory, stage))
        settings = asdict(self.settings)
        if superpixels := self.settings.superpixels:
            settings |= {"segment_size": superpixels.size, "compactness": superpixels.compactness}
        description = {
            "version": FORMAT_VERSION,
            "settings": settings,
            "bands": self.schema.bands,
            "dates": self.schema.dates,
            "gaps": self.schema.gaps,
            "clouds": self.schema.clouds,
            "magnitude": self.magnitude,
            "classes": asdict(self.legend),
            "features": get_feature_names(self.schema, self.settings.method),
        }
        save_json(directory / DESCRIPTION_PATH, description)

    @classmethod
    def load(cls, directory: Path) -> SavedModel:
        path = directory / DESCRIPTION_PATH
        try:
            text = path.read_bytes()
        except OSError as error:
            raise InputError(
                f"{directory}: contains no trained model ({DESCRIPTION_PATH}: {error.strerror}). "
                "Create one with `lcexplore train`."
            ) from error
        description = parse_document(_ModelDescription, text, path, FORMAT_VERSION)
        settings, legend = description.settings, description.classes
        schema = Schema(description.bands, description.dates, description.gaps, description.clouds)
        if description.features != get_feature_names(schema, settings.method):
            raise InputError(f"{path}: its features do not match its bands and dates.")
        chain: list[Forest] = []
        for stage in range(settings.stage_count):
            feature_count = len(description.features) + (len(chain[-1].classes) if chain else 0)
            chain.append(Forest.load(_get_forest_path(directory, stage), feature_count))
        if missing_codes := np.setdiff1d(chain[-1].classes, legend.codes).tolist():
            raise InputError(f"{path}: lacks the classes {missing_codes} that its forests predict.")
        return cls(settings, schema, legend, description.magnitude, chain)


def _get_forest_path(directory: Path, stage: int) -> Path:
    return directory / FORESTS_DIRECTORY / f"iteration_{stage}.npz"


def save_json(path: Path, content: dict[str, object]) -> None:
    path.write_text(json.dumps(to_jsonable(content), indent=1) + "\n")


def compute_magnitude(tile: Tile) -> float:
    """Return the 99th percentile of the absolute band values, or NaN if none is finite."""
    assert tile.spectral is not None
    values = tile.spectral.ravel()
    values = values[np.isfinite(values)]
    subsample = np.abs(values[:: 1 + values.size // 10_000])
    return float(np.percentile(subsample, 99)) if values.size else np.nan


def save_prediction(
    directory: Path, tile: Tile, prediction: TilePrediction, footprint: Footprint | None = None
) -> None:
    """Save `prediction` with the tile's labels and imagery, so `directory` is self-contained."""
    clarity = tile.clouds
    if clarity is not None and tile.unobserved is not None:
        clarity = np.where(tile.unobserved, np.float32(np.nan), clarity)
    save_tile(
        directory,
        tile.name,
        gt=tile.truth,
        pred=prediction.pred,
        prob=prediction.prob,
        rgb=tile.rgb,
        spectral=tile.spectral,
        clarity=clarity,
        crs=footprint and footprint.crs,
        transform=footprint and footprint.transform,
    )
