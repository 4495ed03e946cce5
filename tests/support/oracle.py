"""Random tiles, and NumPy reference results for them that share no code with the engine."""

import warnings
from fractions import Fraction

import numpy as np

BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")
MONTHS = ("jan", "feb", "mar", "apr", "may", "nov", "dec")
UNPREDICTED = -99


def make_random_tile(rng, shape=(24, 20), codes=(0, 1, 2, 3), dates=7, unpredicted=False):
    def sample_patches(values):
        coarse = rng.choice(values, (shape[0] // 4 + 1, shape[1] // 4 + 1))
        return coarse.repeat(4, axis=0).repeat(4, axis=1)[: shape[0], : shape[1]]

    truth = sample_patches([*codes, *codes, -1]).astype(np.int32)
    noise = rng.choice([*codes, -1] if unpredicted else codes, shape)
    spectral = rng.integers(0, 64, (len(BANDS), dates, *shape)).astype(np.float32) / 64
    spectral[:, :, rng.random(shape) < 0.03] = np.nan
    return {
        "gt": truth,
        "pred": np.where((rng.random(shape) < 0.7) & (truth >= 0), truth, noise),
        "spectral": spectral,
        "clarity": np.array([sample_patches([0, 0, 1]) for _ in range(dates)], np.uint8),
    }


def write_tiles(directory, count=4, seed=0, save=np.savez, **options):
    directory.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        tile = make_random_tile(np.random.default_rng([seed, index]), **options)
        save(directory / f"tile_{index:03d}.npz", **tile)
    return directory


def compute_tile_features(path):
    """Return each feature of one tile as an (H, W) array; `valid` marks the labelled pixels."""
    with np.load(path) as file:
        tile = dict(file)
    cloudy = tile["clarity"] == 1
    features = {
        "valid": tile["gt"] >= 0,
        "truth": tile["gt"],
        "pred": np.where(tile["pred"] < 0, UNPREDICTED, tile["pred"]),
        "correct": tile["gt"] == tile["pred"],
        "tile": np.full(tile["gt"].shape, path.stem),
        "cloudy_dates": cloudy.sum(axis=0),
        "cloud_fraction": cloudy.mean(axis=0),
    }
    if len(cloudy) == len(MONTHS):
        features |= {f"cloudy_{month}": mask for month, mask in zip(MONTHS, cloudy, strict=True)}
    with warnings.catch_warnings(action="ignore"):
        clear = np.where(cloudy, np.nan, tile["spectral"].astype(np.float64))
        features |= dict(zip(BANDS, np.nanmean(clear, axis=1).astype(np.float32), strict=True))
        features["ndvi"] = (features["nir"] - features["red"]) / (features["nir"] + features["red"])
    return features


def read_pixels(directory):
    """Return the labelled pixels of all of a model's tiles, as one flat array per feature."""
    tiles = [compute_tile_features(path) for path in sorted(directory.glob("*.npz"))]
    return {
        name: np.concatenate([tile[name][tile["valid"]] for tile in tiles]) for name in tiles[0]
    }


def compute_expected_matrix(pixels, codes, mask=True):
    rows = [mask & (pixels["truth"] == code) for code in codes]
    return np.array([[np.sum(row & (pixels["pred"] == code)) for code in codes] for row in rows])


def is_inside_polygon(x, y, vertices):
    """Apply the even-odd rule, one edge at a time."""
    x, y = x.astype(np.float64), y.astype(np.float64)
    odd = np.zeros(x.shape, bool)
    for (x0, y0), (x1, y1) in zip([vertices[-1], *vertices], vertices, strict=False):
        if y0 != y1:
            with np.errstate(all="ignore"):
                odd ^= ((y0 > y) != (y1 > y)) & (x < (x1 - x0) * (y - y0) / (y1 - y0) + x0)
    return odd & np.isfinite(x) & np.isfinite(y)


def compute_average_precision(is_positive, scores):
    """Compute the mean precision at each positive's score from integer counts, to within 1e-30.

    scikit-learn 1.10 is unsuitable as the oracle: with float32 scores its error is about 1e-9.
    """
    sorted_scores, positives = np.sort(scores), np.sort(scores[is_positive])
    true_positives = len(positives) - np.searchsorted(positives, positives)
    predicted = len(sorted_scores) - np.searchsorted(sorted_scores, positives)
    pairs = zip(true_positives.tolist(), predicted.tolist(), strict=True)
    scale = 10**30  # fixed point, because a sum of Fractions grows a huge denominator
    total = sum(scale * numerator // denominator for numerator, denominator in pairs)
    return float(Fraction(total, scale * len(positives)))
