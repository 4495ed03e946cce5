"""Compare the throughput of the CNN's input pipeline with `fit` on arrays in memory.

    python benchmarks/cnn_input.py [IMAGES] [--images N] [--rounds N]

Without IMAGES it uses synthetic pixels, which cost the same to train on.
"""

import argparse
from statistics import median

import numpy as np
from harness import time_call

from explorer.baselines.cnn import Settings, load_patches
from explorer.baselines.cnn.backend import resolve_precision
from explorer.baselines.cnn.batches import AugmentedBatches
from explorer.baselines.cnn.network import build_network, compile_network


def check_same_images(epoch: AugmentedBatches, pixels: np.ndarray, labels: np.ndarray) -> None:
    """Exit unless both sides have the same labels and images, up to flips and rotations."""
    actual = []
    for index in range(len(epoch)):
        batch, batch_labels = epoch[index]
        actual += zip(batch.sum(axis=(1, 2)).tolist(), batch_labels.tolist(), strict=True)
    expected = zip(pixels.sum(axis=(1, 2)).tolist(), labels.tolist(), strict=True)
    if sorted(actual) != sorted(expected):
        raise SystemExit("The pipeline and the arrays hold different images.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", metavar="IMAGES")
    parser.add_argument("--images", type=int, default=6400)
    parser.add_argument("--rounds", type=int, default=4)
    options = parser.parse_args()

    settings, rng = Settings(), np.random.default_rng(0)
    size, batch_size = settings.image_size, settings.batch_size
    if options.directory:
        patches = load_patches(options.directory, size)
        indices = rng.permutation(len(patches.labels))[: options.images]
        pixels, labels = patches.pixels[indices], patches.labels[indices]
    else:
        pixels = rng.integers(256, size=(options.images, size, size, 3), dtype=np.uint8)
        labels = rng.integers(10, size=options.images, dtype=np.int32)
    epoch = AugmentedBatches(pixels, labels, np.arange(len(labels)), batch_size, (0, 0))
    check_same_images(epoch, pixels, labels)

    precision = resolve_precision(settings.precision)
    networks = [build_network(settings, int(labels.max()) + 1, precision) for _ in range(2)]
    for network in networks:
        compile_network(network, settings, len(epoch))
    sides = {
        "arrays in memory": lambda: networks[0].fit(pixels, labels, batch_size, verbose=0),
        "input pipeline": lambda: networks[1].fit(epoch, shuffle=False, verbose=0),
    }
    rates: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(options.rounds + 1):
        for name, fit_epoch in sides.items():
            rates[name].append(len(labels) / time_call(fit_epoch)[0])
    # The first round traces the graph.
    arrays, pipeline = (median(rates[name][1:]) for name in sides)
    print(f"{len(labels):,} images, {precision}, median of {options.rounds} epochs")
    print(f"fit on arrays in memory, no augmentation  {arrays:8,.0f} images/s")
    print(f"fit on the pipeline, flips and rotations  {pipeline:8,.0f} images/s")
    print(f"ratio {pipeline / arrays:.2f} (target: at least 0.90)")


if __name__ == "__main__":
    main()
