"""A 2-D projection and clusters of vectors: principal components, then k-means."""

from dataclasses import dataclass

import numpy as np

_MAX_COMPONENT_COUNT = 50


@dataclass(frozen=True)
class Projection:
    mean: np.ndarray
    components: np.ndarray
    """(dimensions, components), with at least two components."""
    centres: np.ndarray
    """(clusters, components), largest cluster first."""

    def transform_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Return the x, y and cluster number (from 1) of each of `vectors`, as (n, 3)."""
        from sklearn.metrics import pairwise_distances_argmin

        scores = (vectors - self.mean) @ self.components
        return np.column_stack([scores[:, :2], pairwise_distances_argmin(scores, self.centres) + 1])


def fit_projection(sample: np.ndarray, max_cluster_count: int) -> Projection:
    """Fit to the (n, dimensions) `sample`, deterministically. 2-D vectors are not transformed."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA

    dimension_count = sample.shape[1]
    mean, components = np.zeros(dimension_count), np.eye(dimension_count, 2)
    distinct_count = len(set(map(bytes, np.ascontiguousarray(sample))))
    if distinct_count < 2:
        return Projection(mean, components, np.zeros((1, 2)))
    if dimension_count > 2:
        pca = PCA(min(_MAX_COMPONENT_COUNT, *sample.shape), random_state=0).fit(sample)
        mean, components = pca.mean_, pca.components_.T
    kmeans = KMeans(min(max_cluster_count, distinct_count), n_init=3, random_state=0)
    sizes = np.bincount(kmeans.fit_predict((sample - mean) @ components))
    return Projection(mean, components, kmeans.cluster_centers_[np.argsort(-sizes, kind="stable")])
