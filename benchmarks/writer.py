"""Time `TileWriter.write_batch` against `np.savez_compressed` of the same arrays, tile by tile.

python benchmarks/writer.py [--tiles N] [--folder DIR]
"""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from harness import make_noisy_tile, parse_arguments, print_header, print_row, time_call

import explorer

BATCH_SIZE, CLASS_COUNT = 8, 12


def create_batches(rng):
    """Return one batch of each kind, by description."""
    tiles = [make_noisy_tile(rng, class_count=CLASS_COUNT) for _ in range(BATCH_SIZE)]
    truth, pred, clouds, image = (np.stack([tile[key] for tile in tiles]) for key in tiles[0])
    labels = {"truth": truth.astype(np.int64), "pred": pred.astype(np.int64)}
    logits = rng.normal(size=(BATCH_SIZE, CLASS_COUNT, *truth.shape[1:])).astype(np.float16)
    scores = {"truth": labels["truth"], "scores": logits}
    return {
        "Labels, 64 × 64": {key: values[:, :64, :64] for key, values in labels.items()},
        "Labels, 256 × 256": labels,
        "12 float16 logits": scores,
        "Logits, 6 bands and clouds": scores | {"image": image[:, :, 0], "clouds": clouds[:, 0]},
    }


def write_tiles(directory, batch, batch_count, compress):
    with explorer.TileWriter(directory, compress=compress) as writer:
        for _ in range(batch_count):
            writer.write_batch(**batch)


def write_with_numpy(directory, batch, batch_count):
    directory.mkdir()
    for index in range(batch_count * BATCH_SIZE):
        arrays = {key: values[index % BATCH_SIZE] for key, values in batch.items()}
        np.savez_compressed(directory / f"{index}.npz", **arrays)


def check_matrix(data, batch, batch_count):
    pred = batch["pred"] if "pred" in batch else batch["scores"].argmax(axis=1)
    expected = np.bincount((batch["truth"] * CLASS_COUNT + pred).ravel(), minlength=CLASS_COUNT**2)
    assert np.array_equal(data.confusion().counts.values.ravel(), expected * batch_count)


def main():
    options = parse_arguments(__doc__, tiles=32)
    batch_count = -(-options.tiles // BATCH_SIZE)
    options.directory.mkdir(parents=True, exist_ok=True)
    print_header("Batch", "`savez_compressed`, s", "Default, s", "Ratio", "`compress`, s", "Ratio")
    for description, batch in create_batches(np.random.default_rng(0)).items():
        with tempfile.TemporaryDirectory(dir=options.directory) as name:
            root = Path(name)
            write_tiles(root / "warm_up" / "model", batch, 1, False)
            reference_seconds, _ = time_call(write_with_numpy, root / "numpy", batch, batch_count)
            cells = []
            for compress in (False, True):
                directory = root / str(compress) / "model"
                seconds, _ = time_call(write_tiles, directory, batch, batch_count, compress)
                check_matrix(explorer.open_dataset(directory), batch, batch_count)
                cells += [f"{seconds:.3f}", f"{reference_seconds / seconds:.1f}×"]
            print_row(description, f"{reference_seconds:.3f}", *cells)
    print_header("Generator", "Yielded, MB", "Peak allocated, MB")
    for count in (batch_count, 4 * batch_count):
        tracemalloc.start()
        data = explorer.open_dataset({k: v.copy() for k, v in batch.items()} for _ in range(count))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        check_matrix(data, batch, count)
        total_bytes = count * sum(values.nbytes for values in batch.values())
        print_row(f"{count} batches", f"{total_bytes / 1e6:,.0f}", f"{peak_bytes / 1e6:,.0f}")


if __name__ == "__main__":
    main()
