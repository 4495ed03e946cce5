"""Shuffled, flipped and rotated batches for training."""

from math import ceil

import numpy as np

from explorer.baselines.cnn.backend import keras


def compute_symmetry_indices(size: int) -> np.ndarray:
    """Return the (8, size * size) source pixel indices of a square's flips and rotations."""
    grid = np.arange(size * size).reshape(size, size)
    return np.array(
        [
            np.rot90(view, rotation_count).ravel()
            for view in (grid, grid.T)
            for rotation_count in range(4)
        ]
    )


class AugmentedBatches(keras.utils.PyDataset):
    """One epoch over the images `rows`. `seed` determines it, so a resumed run is reproducible."""

    def __init__(
        self,
        pixels: np.ndarray,
        labels: np.ndarray,
        rows: np.ndarray,
        batch_size: int,
        seed: tuple[int, int],
    ) -> None:
        super().__init__()
        rng = np.random.default_rng(seed)
        self.pixels, self.labels = pixels, labels
        self.symmetry_indices = compute_symmetry_indices(pixels.shape[1])
        self.symmetry_by_image = rng.integers(len(self.symmetry_indices), size=len(pixels))
        # Equal sizes: a last batch of one or two images would destabilise batch normalisation.
        self.batches = np.array_split(rng.permutation(rows), ceil(len(rows) / batch_size))

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self.batches[index]
        images = [
            self.pixels[row]
            .reshape(-1, 3)
            .take(self.symmetry_indices[self.symmetry_by_image[row]], axis=0)
            for row in rows
        ]
        return np.stack(images).reshape(len(rows), *self.pixels.shape[1:]), self.labels[rows]
