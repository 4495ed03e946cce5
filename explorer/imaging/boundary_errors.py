"""Error categories (Bernhard et al. 2024) and the bands of Boundary IoU (Cheng et al. 2021).

Both are defined one-vs-rest. Class masks are packed as bits and processed eight at a time.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import batched
from typing import NamedTuple

import numpy as np

from explorer.core.labels import NO_LABEL
from explorer.imaging.connected_components import ConnectedComponents, label_components
from explorer.imaging.morphology import dilate_disc, dilate_square

CORRECT, BOUNDARY, EXTENT, SEGMENT = range(4)
_CLASSES_PER_BYTE = 8


class ComponentValues(NamedTuple):
    """The connected components of `codes`, with a row of `values` for each label."""

    codes: np.ndarray
    components: ConnectedComponents
    values: np.ndarray


class BoundaryErrorAnalysis:
    """A comparison of one tile's `truth` and `pred` with a tolerance of `width` pixels.

    For a tile of a larger scene, both arrays include `halo` pixels on each side, and
    `merge_values(name, values)` replaces the `values` of the attribute `name` by their sums over
    the whole scene. No result includes the halo.
    """

    def __init__(
        self,
        truth: np.ndarray,
        pred: np.ndarray,
        width: int,
        halo: int = 0,
        merge_values: Callable[[str, np.ndarray], np.ndarray] = lambda name, values: values,
    ) -> None:
        self._padded_truth, self._padded_pred, self.width = truth, pred, width
        self._interior, self._merge_values = (slice(halo, -halo or None),) * 2, merge_values
        self.truth, self.pred = np.ascontiguousarray(truth[self._interior]), pred[self._interior]

    @staticmethod
    def get_halo(width: int) -> int:
        """Return the halo that makes the results exact: that of two dilations by `width`."""
        return 2 * width

    @cached_property
    def object_sizes(self) -> ComponentValues:
        """The true objects, with their pixel counts."""
        components = label_components(self.truth)
        return ComponentValues(self.truth, components, components.sizes[:, None])

    @cached_property
    def objects(self) -> ComponentValues:
        """The true objects, with their true positive counts."""
        return self._count_true_positives(self.truth, self.object_sizes.components)

    @cached_property
    def segments(self) -> ComponentValues:
        """Like `objects`, for the prediction."""
        return self._count_true_positives(self.pred, label_components(self.pred))

    @property
    def false_negative_candidates(self) -> ComponentValues:
        """The possible boundary errors, with their counts of pixels that touch a true positive,
        and a true negative."""
        errors = [truth & ~pred for truth, pred in self._packed_masks]
        return self._label_candidates(self.truth, errors)

    @property
    def false_positive_candidates(self) -> ComponentValues:
        errors = [pred & ~truth for truth, pred in self._packed_masks]
        return self._label_candidates(self.pred, errors)

    def get_totals(self, name: str) -> np.ndarray:
        """Return the values of the attribute `name`, summed over the whole scene."""
        return self._merge_values(name, getattr(self, name).values)

    def classify_false_negatives(self) -> np.ndarray:
        """Return each pixel's error category as a false negative of its true class."""
        return self._classify_errors("objects", "false_negative_candidates")

    def classify_false_positives(self) -> np.ndarray:
        """Return each pixel's error category as a false positive of its predicted class."""
        return self._classify_errors("segments", "false_positive_candidates")

    def compute_boundary_bands(self) -> tuple[np.ndarray, np.ndarray]:
        """Return masks of the inner boundary bands of the truth and of the prediction."""
        bands = np.zeros((2, *self._labelled.shape), bool)
        for masks in self._packed_masks:
            for band, mask in zip(bands, masks, strict=True):
                band |= (dilate_square(~mask * self._labelled, self.width) & mask) != 0
        return bands[0][self._interior], bands[1][self._interior]

    @cached_property
    def _labelled(self) -> np.ndarray:
        return self._padded_truth != NO_LABEL

    @cached_property
    def _correct(self) -> np.ndarray:
        return (self.truth == self.pred) & self._labelled[self._interior]

    def _count_true_positives(
        self, codes: np.ndarray, components: ConnectedComponents
    ) -> ComponentValues:
        return ComponentValues(codes, components, components.count_pixels(self._correct)[:, None])

    def _label_candidates(
        self, codes: np.ndarray, packed_errors: list[np.ndarray]
    ) -> ComponentValues:
        masks = np.zeros((3, *self._labelled.shape), bool)
        for errors, neighbourhoods in zip(packed_errors, self._neighbourhoods, strict=True):
            transition, positive_contact, negative_contact = neighbourhoods
            masks[0] |= (dilate_disc(errors & transition, self.width) & errors) != 0
            masks[1] |= (errors & positive_contact) != 0
            masks[2] |= (errors & negative_contact) != 0
        is_candidate, *contacts = masks[:, *self._interior]
        codes = np.where(is_candidate, codes, np.int32(NO_LABEL))
        components = label_components(codes)
        counts = np.column_stack(list(map(components.count_pixels, contacts)))
        return ComponentValues(codes, components, counts)

    def _classify_errors(self, region_name: str, candidate_name: str) -> np.ndarray:
        regions, candidates = getattr(self, region_name), getattr(self, candidate_name)
        is_matched = regions.components.map_values(self.get_totals(region_name)[:, 0] > 0)
        touches_both = self._merge_values(candidate_name, candidates.values).all(axis=1)
        touches_both[0] = False  # the background
        # EXTENT is SEGMENT - 1, and CORRECT is 0.
        categories = (np.uint8(SEGMENT) - is_matched) * ~self._correct
        categories[candidates.components.map_values(touches_both)] = BOUNDARY
        return categories

    @cached_property
    def _neighbourhoods(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Packed masks of the pixels within `width` of both a true positive and a true negative,
        adjacent to a true positive, and adjacent to a true negative."""
        masks = []
        for truth, pred in self._packed_masks:
            positives, negatives = truth & pred, ~(truth | pred) * self._labelled
            transition = dilate_disc(positives, self.width) & dilate_disc(negatives, self.width)
            masks.append((transition, dilate_square(positives, 1), dilate_square(negatives, 1)))
        return masks

    @cached_property
    def _packed_masks(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Packed truth and prediction masks of the labelled pixels, per group of eight classes."""
        truth, pred = self._padded_truth, self._padded_pred
        codes = np.union1d(_get_run_values(truth), _get_run_values(pred))
        codes = codes[codes != NO_LABEL]
        return [
            (_pack_masks(truth, group), _pack_masks(pred, group) * self._labelled)
            for group in batched(codes, _CLASSES_PER_BYTE, strict=False)
        ]


def _get_run_values(image: np.ndarray) -> np.ndarray:
    """Return one value per run of equal pixels, which is much less to sort than the image."""
    flat = image.ravel()
    return np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])


def _pack_masks(image: np.ndarray, codes: tuple[int, ...]) -> np.ndarray:
    """Return a uint8 image in which bit i is `image == codes[i]`."""
    packed = np.zeros(image.shape, np.uint8)
    for bit, code in enumerate(codes):
        packed |= (image == code).view(np.uint8) * np.uint8(1 << bit)
    return packed
