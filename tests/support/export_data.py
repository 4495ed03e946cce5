"""Datasets and fixtures for the export and review tests, with names that need escaping."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import explorer
from explorer.state import State

CODES = (0, 3, 7)
NAMES = ("=SUM(A1)", "</script><b>$x^$", "Forêt")
SHAPE, DATE_COUNT = (20, 24), 4


@dataclass
class SampleDataset:
    """A dataset on disk, with the arrays of its model "net" as the oracle."""

    directory: Path
    tiles: dict

    def create_state(self, **settings):
        return State(explorer.open_dataset(self.directory), **{"model": "net"} | settings)

    def create_engine(self):
        return self.create_state().get_snapshot().engine

    def compute_masks(self, predicate):
        """Evaluate `predicate(truth, pred, cloudy_dates)` on the labelled pixels of each tile."""
        return {
            name: (tile["gt"] >= 0)
            & predicate(tile["gt"], tile["pred"], tile["clarity"].sum(axis=0))
            for name, tile in self.tiles.items()
        }

    def compute_matrix(self, masks):
        """Return the confusion matrix under `masks`; the last column counts unpredicted pixels."""
        matrix = np.zeros((len(CODES), len(CODES) + 1), int)
        for name, tile in self.tiles.items():
            for row, truth in enumerate(CODES):
                pred = tile["pred"][masks[name] & (tile["gt"] == truth)]
                matrix[row] += [(pred == code).sum() for code in (*CODES, -1)]
        return matrix


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    return write_sample(tmp_path_factory.mktemp("exported") / "sample")


@pytest.fixture(autouse=True)
def user_data_directory(tmp_path, monkeypatch):
    """Keep the default review list out of the real user data directory."""
    directory = tmp_path / "user data"
    monkeypatch.setattr("explorer.review.location.user_data_path", lambda name: directory / name)
    return directory


def create_box_mask(rows, columns):
    mask = np.zeros(SHAPE, bool)
    mask[slice(*rows), slice(*columns)] = True
    return mask


def write_sample(directory, tile_count=8, seed=0):
    """Write the models "net" and "other" in the native layout, with a dataset.toml."""
    rng, tiles = np.random.default_rng(seed), {}
    for name in ["=1+1", *(f"tile_{index}" for index in range(1, tile_count))]:
        truth = rng.choice([*CODES, -1], (5, 6), p=[0.4, 0.3, 0.2, 0.1]).repeat(4, 0).repeat(4, 1)
        noise = rng.choice([*CODES, -1], (10, 12)).repeat(2, 0).repeat(2, 1)
        clouds = rng.random((DATE_COUNT, *SHAPE)) < 0.4
        tiles[name] = {
            "gt": truth,
            "pred": np.where(rng.random(SHAPE) < 0.2 + 0.1 * clouds.sum(axis=0), noise, truth),
            "clarity": clouds.astype(np.uint8),
            "spectral": rng.random((6, DATE_COUNT, *SHAPE), np.float32),
            "rgb": rng.integers(0, 120, (*SHAPE, 3), np.uint8),
        }
        for model, changes in {"net": {}, "other": {"pred": noise}}.items():
            (directory / model).mkdir(parents=True, exist_ok=True)
            np.savez(directory / model / f"{name}.npz", **tiles[name] | changes)
    names = "".join(f"{code} = '{name}'\n" for code, name in zip(CODES, NAMES, strict=True))
    (directory / "dataset.toml").write_text(f"[classes]\n{names}", encoding="utf-8")
    return SampleDataset(directory, tiles)


def write_rasters(directory):
    """Write two GeoTIFFs (UTM 30N, 10 m) that differ in a square ring; return (dataset, errors)."""
    import rasterio

    truth = np.ones((40, 50), np.uint8)
    truth[:, 25:] = 2
    pred = truth.copy()
    pred[10:20, 5:15] = 2
    pred[14:16, 8:10] = 1
    transform = rasterio.Affine(10, 0, 600_000, 0, -10, 700_000)
    profile = {"height": 40, "width": 50, "count": 1, "dtype": "uint8", "crs": "EPSG:32630"}
    directory.mkdir()
    for name, codes in {"truth": truth, "pred": pred}.items():
        with rasterio.open(directory / f"{name}.tif", "w", transform=transform, **profile) as file:
            file.write(codes, 1)
    data = explorer.open_dataset(truth=directory / "truth.tif", pred=directory / "pred.tif")
    return data, truth != pred


def write_table(directory, image_count=60):
    """Write images and a CSV file with one label per image, and return the dataset."""
    rng, lines = np.random.default_rng(1), ["path,label,pred"]
    directory.mkdir()
    for index in range(image_count):
        Image.fromarray(rng.integers(0, 255, (8, 8, 3), np.uint8)).save(directory / f"{index}.png")
        lines.append(f"{index}.png,{'abc'[index % 3]},{'abc'[index % 3 if index % 4 else 0]}")
    (directory / "predictions.csv").write_text("\n".join(lines))
    return explorer.open_dataset(directory / "predictions.csv")
