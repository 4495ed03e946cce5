"""One tile of one model, whose arrays are read lazily."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np

from explorer.core.schema import Footprint, Schema


class Tile(ABC):
    """Subclasses implement the `read_*` methods; callers use the properties, which cache.

    An optional array is None where this tile lacks it. Arrays may be read-only. A file that
    cannot be read raises InputError, naming the file and the cause.

    Tiles that are single samples may be read many at a time: one Tile of shape (n, 1) with n
    `names`, a row for each.
    """

    outside_count = 0
    """Labelled pixels beyond the prediction's extent. Their `truth` is NO_LABEL."""

    def __init__(self, names: tuple[str, ...], schema: Schema) -> None:
        self.names = names
        self.schema = schema
        self._cache: dict[Hashable, Any] = {}

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def origin(self) -> str:
        """The file to name in a message about this tile."""
        return self.name

    @property
    def shape(self) -> tuple[int, ...]:
        return self.truth.shape

    @property
    def footprint(self) -> Footprint | None:
        """The tile's grid, if it has coordinates."""
        return None

    @cached_property
    def truth(self) -> np.ndarray:
        """(H, W) int32 class codes; NO_LABEL where ignored."""
        return self.read_truth()

    @cached_property
    def pred(self) -> np.ndarray:
        """(H, W) int32 class codes; NO_LABEL where unpredicted."""
        return self.read_pred()

    @cached_property
    def spectral(self) -> np.ndarray | None:
        """(bands, dates, H, W) float32, scaled and offset; NaN where missing."""
        return self.read_spectral()

    @cached_property
    def clouds(self) -> np.ndarray | None:
        """(dates, H, W) bool; True where the pixel was observed and is cloudy."""
        return self.read_clouds()

    @cached_property
    def unobserved(self) -> np.ndarray | None:
        """(dates, H, W) bool; True where the cloud mask has no observation."""
        return self.read_unobserved()

    @cached_property
    def rgb(self) -> np.ndarray | None:
        """(h, w, 3) uint8. The labels' size, except for an image with one label."""
        return self.read_rgb()

    @cached_property
    def prob(self) -> np.ndarray | None:
        """(classes, H, W) float32, in the order of `Source.prob_classes`."""
        return self.read_prob()

    @cached_property
    def confidence(self) -> np.ndarray | None:
        """(H, W) float32: the probability of the most probable class."""
        return self.read_confidence()

    def get_layer(self, name: str) -> np.ndarray | None:
        """(H, W) values of one of `schema.layers`; NaN where missing."""
        return self.get_or_compute(("layer", name), lambda: self.read_layer(name))

    def get_or_compute[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the result cached under `key` for this tile, calling `compute` on a miss."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    @abstractmethod
    def read_truth(self) -> np.ndarray: ...

    @abstractmethod
    def read_pred(self) -> np.ndarray: ...

    def read_spectral(self) -> np.ndarray | None:
        return None

    def read_clouds(self) -> np.ndarray | None:
        return None

    def read_unobserved(self) -> np.ndarray | None:
        return None

    def read_rgb(self) -> np.ndarray | None:
        return None

    def read_prob(self) -> np.ndarray | None:
        return None

    def read_confidence(self) -> np.ndarray | None:
        return None if self.prob is None else self.prob.max(axis=0)

    def read_layer(self, name: str) -> np.ndarray | None:
        return None
