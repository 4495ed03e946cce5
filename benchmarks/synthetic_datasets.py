"""Two-model synthetic datasets for `interfaces.py` that are independent of the demo."""

import os
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

MODELS = ("first", "second")
_DISTINCT_TILE_COUNT = 20


@dataclass(frozen=True)
class DatasetSpec:
    tile_count: int
    shape: tuple
    class_count: int
    date_count: int
    cloud_cover: float
    compressed: bool

    def __str__(self):
        return (
            f"{self.tile_count} {'compressed' if self.compressed else 'plain'} tiles of "
            f"{self.shape[0]}×{self.shape[1]}, {self.class_count} classes, "
            f"{self.date_count} dates, {self.cloud_cover:.0%} cloud"
        )

    def write_tiles(self, directory):
        """Write each model's tiles as hard links to a few distinct ones; return the root."""
        data, rng = (
            directory / f"varied-{self.tile_count}" / "data",
            np.random.default_rng(self.tile_count),
        )
        if data.exists():
            return data
        save = np.savez_compressed if self.compressed else np.savez
        spectra = rng.uniform(0.03, 0.4, (self.class_count, 6))
        source_indices = rng.permutation(self.tile_count) % _DISTINCT_TILE_COUNT
        for source_index in range(_DISTINCT_TILE_COUNT):
            scene = self._generate_scene(rng, spectra)
            for model in MODELS:
                (data / model).mkdir(parents=True, exist_ok=True)
                first, *links = (
                    data / model / f"t{index:04}.npz"
                    for index in np.flatnonzero(source_indices == source_index)
                )
                save(first, **scene, **self._generate_prediction(rng, scene))
                for path in links:
                    os.link(first, path)
        return data

    def write_images(self, directory):
        """Write five noisy images per tile, in one directory per class; return their paths."""
        rng, files = np.random.default_rng(self.tile_count), []
        colours = rng.uniform(60, 200, (self.class_count, 3))
        for index in range(5 * self.tile_count):
            label = index % self.class_count
            files.append(directory / f"class{label}" / f"{index}.png")
            files[-1].parent.mkdir(parents=True, exist_ok=True)
            pixels = rng.normal(colours[label], 25, (64, 64, 3)).clip(0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(files[-1])
        return files

    def _generate_fields(self, rng, count, sigma):
        noise = gaussian_filter(rng.normal(size=(count, *self.shape)), (0, sigma, sigma))
        return noise / noise.std()

    def _generate_scene(self, rng, spectra):
        truth = self._generate_fields(rng, self.class_count, 9).argmax(axis=0).astype(np.int16)
        cloud_fields = self._generate_fields(rng, self.date_count, 14)
        bands = spectra[truth].transpose(2, 0, 1)[:, None]
        bands = bands + rng.normal(0, 0.03, (6, self.date_count, *self.shape))
        return {
            "gt": truth,
            "clarity": (cloud_fields < np.quantile(cloud_fields, self.cloud_cover)).astype(
                np.uint8
            ),
            "spectral": bands.clip(0.001).round(4).astype(np.float32),
        }

    def _generate_prediction(self, rng, scene):
        one_hot = scene["gt"] == np.arange(self.class_count)[:, None, None]
        scores = (3 - scene["clarity"][0]) * one_hot + self._generate_fields(
            rng, self.class_count, 2
        )
        return {
            "pred": scores.argmax(axis=0).astype(np.int16),
            "prob": softmax(scores, axis=0).astype(np.float32),
        }


SMALL_SPEC = DatasetSpec(
    tile_count=30, shape=(96, 96), class_count=3, date_count=4, cloud_cover=0.15, compressed=False
)
LARGE_SPEC = DatasetSpec(
    tile_count=400, shape=(160, 384), class_count=9, date_count=10, cloud_cover=0.6, compressed=True
)
