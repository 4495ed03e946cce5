"""The projection and clusters of a model's embeddings, and distances to one sample's vector."""

import math
import re
from collections.abc import Iterator
from functools import partial
from threading import Condition

import numpy as np
from cachetools import LRUCache, cached

from explorer.core.embeddings import Embeddings
from explorer.core.feature import Feature, FeatureContext, UnavailableFeature
from explorer.core.files import compute_digest
from explorer.core.tile import Tile
from explorer.stats.projection import Projection, fit_projection

FAMILY = "Embedding"
EMBEDDING_FEATURES = ("embedding_x", "embedding_y", "embedding_cluster")
DISTANCE_PREFIX = "embedding_distance_"
NO_EMBEDDINGS_REASON = "the model has no embeddings; give them with --embeddings"

_DISTANCE_PATTERN = re.compile(
    DISTANCE_PREFIX + r"([0-9a-f]{12})[0-9a-f]{4}(?:_r(\d{1,8})c(\d{1,8}))?", re.ASCII
)
_MAX_CLUSTER_COUNT = 16
_MAX_SAMPLE_SIZE = 20_000
_MAX_SAMPLE_VALUE_COUNT = 1 << 23


def create_features(context: FeatureContext) -> Iterator[Feature | UnavailableFeature]:
    if (embeddings := context.source.embeddings) is None:
        yield UnavailableFeature(EMBEDDING_FEATURES, NO_EMBEDDINGS_REASON)
        return
    create_feature = partial(Feature, family=FAMILY, version=f"1:{embeddings.digest}")
    x, y, cluster = (partial(_compute_output, embeddings, index) for index in range(3))
    yield create_feature("embedding_x", "Embedding x", compute=x)
    yield create_feature("embedding_y", "Embedding y", compute=y)
    levels = tuple(range(1, _count_clusters(embeddings) + 1))
    yield create_feature(
        "embedding_cluster",
        "Embedding cluster",
        compute=cluster,
        levels=levels,
        level_names=tuple(map(str, levels)),
        category_type="codes",
    )


def _count_clusters(embeddings: Embeddings) -> int:
    return min(max(round(math.sqrt(embeddings.vector_count / 2)), 2), _MAX_CLUSTER_COUNT)


@cached(LRUCache(32), key=lambda embeddings: embeddings.digest, condition=Condition())
def get_projection(embeddings: Embeddings) -> Projection:
    sample_size = min(_MAX_SAMPLE_SIZE, _MAX_SAMPLE_VALUE_COUNT // embeddings.dimension_count)
    return fit_projection(embeddings.sample_vectors(sample_size), _count_clusters(embeddings))


def _compute_output(embeddings: Embeddings, index: int, tile: Tile) -> np.ndarray:
    transform = get_projection(embeddings).transform_vectors
    outputs = tile.get_or_compute("embedding", lambda: embeddings.map_vectors(tile, transform, 3))
    return outputs[..., index]


def create_distance_feature(
    embeddings: Embeddings, tile: str, pixel: tuple[int, int]
) -> Feature | None:
    """Return the Euclidean distance to the vector at `pixel` of `tile`; None if that is missing.

    The name encodes the sample, so that a link can recreate it, and a hash of its vector, so that a
    threshold is never applied to other embeddings.
    """
    if (vector := embeddings.read_vector(tile, pixel)) is None:
        return None
    name = DISTANCE_PREFIX + _hash_tile_name(tile) + compute_digest(vector.tolist())[:4]
    label = f"Embedding distance to {tile.rpartition('/')[2]}"
    if embeddings.placements:
        name, label = f"{name}_r{pixel[0]}c{pixel[1]}", f"{label} ({pixel[0]}, {pixel[1]})"
    compute = partial(_compute_distances, embeddings, vector)
    return Feature(name, label, FAMILY, compute, on_demand=True, version=f"1:{embeddings.digest}")


def create_features_from_name(
    name: str, context: FeatureContext
) -> Iterator[Feature | UnavailableFeature]:
    """Recreate a feature of `create_distance_feature`."""
    if not (match := _DISTANCE_PATTERN.fullmatch(name)):
        return
    if (embeddings := context.source.embeddings) is None:
        yield UnavailableFeature((name,), NO_EMBEDDINGS_REASON)
        return
    feature, pixel = None, (int(match[2] or 0), int(match[3] or 0))
    for tile, (height, width) in zip(context.tiles, context.shapes.tolist(), strict=True):
        if _hash_tile_name(tile) == match[1] and pixel[0] < height and pixel[1] < width:
            feature = create_distance_feature(embeddings, tile, pixel)
            break
    if feature and feature.name == name:
        yield feature
    else:
        yield UnavailableFeature((name,), "it refers to a vector that this model does not have")


def _hash_tile_name(tile: str) -> str:
    return compute_digest(tile)[:12]


def _compute_distances(embeddings: Embeddings, vector: np.ndarray, tile: Tile) -> np.ndarray:
    def compute_norms(vectors: np.ndarray) -> np.ndarray:
        return np.linalg.norm(vectors - vector, axis=1, keepdims=True)

    return embeddings.map_vectors(tile, compute_norms, 1)[..., 0]
