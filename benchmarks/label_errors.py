"""Precision of the top suspected label errors on EuroSAT with flipped labels, beside cleanlab's.

Each trial changes a random 2% of the labels to another class, and gives both tools the same labels
and the same held-out probabilities of one model. cleanlab is not a dependency:

    pip install --target peers --no-deps cleanlab termcolor tqdm
    PYTHONPATH=peers python benchmarks/label_errors.py --predictions DIR
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from harness import parse_arguments, print_header, print_row

import explorer

FLIP_FRACTION = 0.02
CLEANLAB_RANKINGS = ("self_confidence", "normalized_margin", "confidence_weighted_entropy")


def measure_precision(table, seed, list_lengths):
    """Return each method's fraction of flipped labels in its first `list_lengths` suspects."""
    probabilities = table.filter(like="prob_")
    classes = probabilities.columns.str.removeprefix("prob_")
    original = classes.get_indexer(table["label"])
    rng, labels = np.random.default_rng(seed), original.copy()
    flipped = rng.choice(len(table), round(FLIP_FRACTION * len(table)), replace=False)
    labels[flipped] = (labels[flipped] + rng.integers(1, len(classes), len(flipped))) % len(classes)
    regions = explorer.open_dataset(table.assign(label=classes[labels])).suspected_label_errors()
    rankings = {"explorer": pd.Index(table["path"]).get_indexer(regions.regions["tile"])}
    for name in CLEANLAB_RANKINGS:
        rankings[f"cleanlab, {name}"] = find_label_issues(
            labels, probabilities.to_numpy(), return_indices_ranked_by=name, n_jobs=1
        )
    return {
        name: [np.isin(ranking[:length], flipped).mean() for length in list_lengths]
        for name, ranking in rankings.items()
    }


def main():
    options = parse_arguments(__doc__, predictions="../shared/data/eurosat/predictions", trials=20)
    for path in sorted(Path(options.predictions).glob("*.csv")):
        table = pd.read_csv(path)
        flip_count = round(FLIP_FRACTION * len(table))
        list_lengths = flip_count // 4, flip_count // 2, flip_count
        results = defaultdict(list)
        for seed in range(options.trials):
            for name, precisions in measure_precision(table, seed, list_lengths).items():
                results[name].append(precisions)
        print_header(path.stem, *(f"Top {length}" for length in list_lengths))
        for name, precisions in results.items():
            print_row(name, *(f"{value:.3f}" for value in np.mean(precisions, axis=0)))


if __name__ == "__main__":
    main()
