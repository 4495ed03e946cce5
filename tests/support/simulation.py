"""Synthetic tiles with a known cause of error, or none, for testing the statistics.

They have the dependence structure of real tiles: imbalanced classes in patches, a random effect per
tile, spatially correlated errors and clouds, and clouds that are autocorrelated between months.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr

from explorer.core.legend import ClassStyle, Legend
from explorer.core.schema import Schema
from explorer.core.source import Source
from explorer.core.tile import Tile
from explorer.engine.query_engine import QueryEngine
from explorer.index.model_index import ModelIndex

DATES = ("jan", "feb", "mar", "apr", "may", "nov", "dec")
NAMES = ("Other", "Palm", "Rubber", "Mining")
CLASS_PROPORTIONS = np.array([0.45, 0.25, 0.2, 0.1])
RUBBER, APRIL = NAMES.index("Rubber"), DATES.index("apr")
MINING, FEBRUARY = NAMES.index("Mining"), DATES.index("feb")
TILE_SIZE, PATCH_SIZE = 24, 4
BANDS = ("blue", "green", "red", "nir")
_TILE_ARRAYS = ("truth", "pred", "clouds", "unobserved", "spectral")


class _ArrayTile(Tile):
    def __init__(self, source, name):
        super().__init__((name,), source.schema)
        self._arrays = {key: values[int(name)] for key, values in source.arrays.items()}

    def read_truth(self):
        return self._arrays["truth"].astype(np.int32)

    def read_pred(self):
        return self._arrays["pred"].astype(np.int32)

    def read_clouds(self):
        return self._arrays.get("clouds")

    def read_unobserved(self):
        return self._arrays.get("unobserved")

    def read_spectral(self):
        return self._arrays.get("spectral")

    def read_layer(self, name):
        return self._arrays[name]


@dataclass(eq=False, kw_only=True)
class _ArraySource(Source):
    arrays: dict
    footprints: list | None

    def open_tile(self, tile):
        return _ArrayTile(self, tile)

    def get_fingerprint(self, tile):
        return tile

    def get_footprint(self, tile):
        return self.footprints and self.footprints[int(tile)]


def build_engine(
    arrays, groups=None, footprints=None, spatial=True, model="simulated", engines=None
):
    """Build an engine from (tiles, ...) `arrays`: `_TILE_ARRAYS`, and layers under other keys.

    It is added to `engines`, the dict of the other models.
    """
    has_clouds = "clouds" in arrays
    schema = Schema(
        dates=DATES if has_clouds else (),
        gaps=(DATES.index("nov"),) if has_clouds else (),
        clouds=has_clouds,
        may_be_unobserved="unobserved" in arrays,
        bands=BANDS if "spectral" in arrays else (),
        layers=tuple(name for name in arrays if name not in _TILE_ARRAYS),
        tile_shape=arrays["truth"].shape[1:],
        spatial=spatial,
    )
    source = _ArraySource(
        model=model,
        tiles=[str(index) for index in range(len(arrays["truth"]))],
        schema=schema,
        identity=None,
        groups={str(index): group for index, group in (groups or {}).items()},
        arrays=arrays,
        footprints=footprints,
    )
    index, engines = ModelIndex(source), {} if engines is None else engines
    codes = set().union(*(shard.label_counts.codes for shard in index.shards))
    legend = Legend.from_codes(codes, {code: ClassStyle(name) for code, name in enumerate(NAMES)})
    engines[source.model] = QueryEngine(index, legend, engines)
    return engines[source.model]


def generate_smooth_noise(rng, count, sigma):
    """Return (count, TILE_SIZE, TILE_SIZE) standard normal noise, smoothed over `sigma` pixels."""
    noise = gaussian_filter(
        rng.normal(size=(count, TILE_SIZE, TILE_SIZE)), (0, sigma, sigma), mode="wrap"
    )
    return noise / noise.std()


def generate_landscape(rng, count):
    """Return the truth, the clouds and two layers of `count` tiles."""
    thresholds = rng.dirichlet(6 * CLASS_PROPORTIONS, count).cumsum(axis=1)[:, None, None, :-1]
    patches_per_side = TILE_SIZE // PATCH_SIZE
    patches = (rng.random((count, patches_per_side, patches_per_side, 1)) > thresholds).sum(axis=-1)

    def generate_cloud_field():
        return 0.7 * rng.normal(size=(count, 1, 1)) + 0.7 * generate_smooth_noise(rng, count, 3)

    months = [generate_cloud_field()]
    for _ in DATES[1:]:
        months.append(0.7 * months[-1] + 0.7 * generate_cloud_field())
    return {
        "truth": patches.repeat(PATCH_SIZE, axis=1).repeat(PATCH_SIZE, axis=2),
        "clouds": np.stack(months, axis=1) > 0.3,
        "elevation": 300
        + 80 * rng.normal(size=(count, 1, 1))
        + 30 * generate_smooth_noise(rng, count, 4),
        "wetness": ndtr(generate_smooth_noise(rng, count, 2)),
    }


def simulate_predictions(rng, truth, error_mask=False, strength=0.35, tile_difficulty=None):
    """Return predictions with about 15% errors, plus a fraction `strength` of `error_mask`."""
    count = len(truth)
    tile_difficulty = rng.normal(size=count) if tile_difficulty is None else tile_difficulty
    class_effect = np.take_along_axis(
        rng.normal(size=(count, len(NAMES))), truth.reshape(count, -1), 1
    )
    random_effect = 0.35 * tile_difficulty[:, None, None] + 0.2 * class_effect.reshape(truth.shape)
    is_error = random_effect + generate_smooth_noise(rng, count, 1.2) > 1.1
    is_error |= error_mask & (ndtr(generate_smooth_noise(rng, count, 1.2)) < strength)
    return np.where(
        is_error, (truth + rng.integers(1, len(NAMES), truth.shape)) % len(NAMES), truth
    )


def is_rubber_cloudy_in_april(tiles):
    return (tiles["truth"] == RUBBER) & tiles["clouds"][:, APRIL]


def simulate_tiles(seed, count=40, error_condition=None, strength=0.35):
    """Return arrays for `build_engine`, with extra errors in `error_condition(tiles)`."""
    rng = np.random.default_rng(seed)
    tiles = generate_landscape(rng, count)
    error_mask = error_condition(tiles) if error_condition else False
    return tiles | {"pred": simulate_predictions(rng, tiles["truth"], error_mask, strength)}


def build_checkpoint_engines(seed, count=40):
    """Return the engines of a baseline `old` and of models that differ from it in known ways.

    All models have their own errors, find the same tiles difficult, and miss 35% more of Palm where
    April is cloudy. `equal` differs in nothing else. `improved` makes half as many errors where
    February is clear. Where February is cloudy, `loses_<class>` misses 40% more of that class, and
    `adds_<class>` predicts it at 30% of the other classes' pixels. `drops_<class>` misses 25% more
    of it everywhere.
    """
    rng = np.random.default_rng(seed)
    tiles, difficulty = generate_landscape(rng, count), rng.normal(size=count)
    truth, is_cloudy = tiles["truth"], tiles["clouds"][:, FEBRUARY]
    shared_error_mask = (truth == NAMES.index("Palm")) & tiles["clouds"][:, APRIL]

    def simulate_model(mask=False, fraction=0, labels=0):
        is_replaced = mask & (ndtr(generate_smooth_noise(rng, count, 1.2)) < fraction)
        pred = simulate_predictions(rng, truth, shared_error_mask, tile_difficulty=difficulty)
        return np.where(is_replaced, labels, pred)

    predictions = {"old": simulate_model(), "equal": simulate_model()}
    predictions["improved"] = simulate_model(~is_cloudy, 0.5, truth)
    for code in (RUBBER, MINING):
        name = NAMES[code].lower()
        predictions[f"loses_{name}"] = simulate_model(is_cloudy & (truth == code), 0.4)
        predictions[f"adds_{name}"] = simulate_model(is_cloudy & (truth != code), 0.3, code)
    for code in (RUBBER, MINING):
        predictions[f"drops_{NAMES[code].lower()}"] = simulate_model(truth == code, 0.25)
    engines = {}
    for name, pred in predictions.items():
        build_engine(tiles | {"pred": pred}, model=name, engines=engines)
    return engines
