"""Time the table of many models against one confusion matrix for each model.

python benchmarks/models.py [--tiles N] [--models N] [--folder DIR]

Each model has `--tiles` hard links to a few synthetic tiles. Times are CPU seconds, the minimum of
several repeats, each on a newly opened dataset. "No index" also reads every file.
"""

import os
import shutil
import time

import numpy as np
from harness import parse_arguments, print_header, print_row

import explorer

DISTINCT_TILE_COUNT, CLASS_COUNT, SIDE = 20, 4, 64


def write_checkpoints(directory, tile_count, model_count):
    rng = np.random.default_rng(0)
    truth = rng.integers(CLASS_COUNT, size=(DISTINCT_TILE_COUNT, SIDE, SIDE), dtype=np.int16)
    source_indices = rng.integers(DISTINCT_TILE_COUNT, size=tile_count)
    for epoch in range(1, model_count + 1):
        pred = (truth + (rng.random(truth.shape) < 0.4 / epoch)) % CLASS_COUNT
        (directory / f"epoch_{epoch}").mkdir(parents=True)
        originals = {}
        for index, source_index in enumerate(source_indices):
            path = directory / f"epoch_{epoch}" / f"tile_{index:05}.npz"
            if originals.setdefault(source_index, path) == path:
                np.savez(path, gt=truth[source_index], pred=pred[source_index])
            else:
                os.link(originals[source_index], path)


def compute_table(data):
    return data.score_models().estimates.value


def compute_matrices(data):
    return [data.confusion(model).compute_score("dice") for model in data.models]


def compute_matrices_with_intervals(data):
    return [data.confusion(model).scores()["dice"] for model in data.models]


def main():
    options = parse_arguments(__doc__, models=20, repeats=3)
    directory = options.directory / f"checkpoints-{options.models}-{options.tiles}"
    if not directory.exists():
        write_checkpoints(directory, options.tiles, options.models)
    jobs = compute_table, compute_matrices_with_intervals, compute_matrices
    # This also imports every module that a job needs.
    table, *peers = (job(explorer.open_dataset(directory)) for job in jobs)
    for peer in peers:
        np.testing.assert_allclose(table, peer)

    def time_job(job, stage):
        if stage == "No index":
            shutil.rmtree(os.environ["LCEXPLORE_CACHE"])
        start = time.process_time()
        data = explorer.open_dataset(directory)
        if stage == "Loaded":
            data.confusion(data.models[0])
            start = time.process_time()
        job(data)
        return time.process_time() - start

    print_header("Stage", "Table", "Matrices with intervals", "Ratio", "Matrices alone", "Ratio")
    for stage in ("No index", "Indexed", "Loaded"):
        repeats = range(1 if stage == "No index" else options.repeats)
        seconds, *others = np.min([[time_job(job, stage) for job in jobs] for _ in repeats], axis=0)
        cells = (f"{other:.3f} | {seconds / other:.2f}" for other in others)
        print_row(stage, f"{seconds:.3f}", *cells)


if __name__ == "__main__":
    main()
