"""Where a dataset's review list is stored by default, and how it is found again.

Each list has a signature file that records the locations from which its truth has been read, and
a sample of its tiles' labels. A dataset uses the list whose signature it matches. Predictions play
no part, so all models share a list.
"""

import heapq
import json
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_data_path

from explorer.core.errors import InputError
from explorer.core.files import (
    compute_digest,
    get_file_signature,
    sanitize_file_stem,
    write_atomically,
)
from explorer.dataset import Dataset
from explorer.engine.query_engine import QueryEngine
from explorer.review.annotations import compute_labels_digest

_SAMPLE_SIZE = 2048
_MIN_MATCHING_IMAGES = 16
"""Fewer single-label images than this can agree by chance between unrelated datasets."""


class _TileLabels(NamedTuple):
    checksum: int
    class_name: str
    """The label of a single-label image, whose checksum is only its class code; else empty."""


@dataclass(frozen=True)
class _Signature:
    """The content of a signature file."""

    locations: frozenset[str]
    """Digests, because a URL may contain credentials."""
    names_digest: str
    tiles: dict[str, _TileLabels]


class ReviewLocator:
    """Finds the review list of `data` in the user data directory."""

    def __init__(self, data: Dataset) -> None:
        engines = list(map(data.model, data.models))
        truth = data.request.data if data.request.truth is None else data.request.truth
        if isinstance(truth, str | Path):
            location = str(truth if "://" in str(truth) else Path(truth).expanduser().resolve())
        else:
            location = compute_labels_digest(engines[0])
        self._stem = sanitize_file_stem(Path(location.partition("?")[0]).name)[:40]
        self._location = compute_digest(location)
        self._is_spatial = engines[0].schema.spatial
        cache = engines[0].result_cache
        sample = cache.get_or_compute("label sample", lambda: _sample_labels(engines))
        self._names_digest, self._tiles, self._distinctive_tiles = sample

    def find_path(self) -> Path:
        """Return the path of the existing list, or else the path for a new one."""
        directory = user_data_path("lcexplore") / "reviews"
        # Version 0.3.0 named a list after the location alone. Such a list stays with it.
        path = directory / f"{self._stem}-{self._location[:10]}.json"
        if path.exists():
            return path
        ranks = {
            path: rank
            for path in sorted(directory.glob("*.json"))
            if (signature := _read_signature(path)) and (rank := self._rank_match(signature))
        }
        if ranks:
            return max(ranks, key=ranks.__getitem__)
        digest = compute_digest(self._location, self._names_digest, self._tiles)
        return directory / f"{self._stem}-{digest[:16]}.json"

    def update_signature(self, path: Path) -> None:
        """Record the current location and labels for the list at `path`, if it exists."""
        previous = _read_signature(path)
        if not path.exists() or (previous and not self._rank_match(previous)):
            return
        locations = frozenset([self._location, *(previous.locations if previous else ())])
        if previous == _Signature(locations, self._names_digest, self._tiles):
            return
        content = {
            "locations": sorted(locations),
            "names": self._names_digest,
            "tiles": self._tiles,
        }
        signature_path = _get_signature_path(path)
        # A list in a read-only directory must remain readable.
        with suppress(InputError), write_atomically(signature_path) as temporary:
            signature_path.parent.mkdir(exist_ok=True)
            temporary.write_text(json.dumps(content), encoding="utf-8")

    def _rank_match(self, signature: _Signature) -> tuple[bool, int] | None:
        """Return (same location, unchanged tile count), or None for a different dataset.

        At a recorded location, the labels must not contradict the signature. Anywhere else, the
        tile names must be identical and the labels must confirm it.
        """
        if signature.tiles.keys().isdisjoint(self._tiles):
            return None
        is_same_location = self._location in signature.locations
        pairs = [
            (self._tiles[name], signature.tiles[name])
            for name in self._distinctive_tiles
            if name in signature.tiles
        ]
        if self._is_spatial:
            unchanged = sum(current == stored for current, stored in pairs)
            is_consistent = unchanged > 0 or len(pairs) <= 1
            is_confirmed = unchanged > 0 and 2 * unchanged >= len(pairs)
        else:
            # A new class can shift the codes, and options can rename the classes.
            unchanged = sum(
                current.class_name == stored.class_name
                or (is_same_location and current.checksum == stored.checksum)
                for current, stored in pairs
            )
            changed = len(pairs) - unchanged
            is_consistent = changed <= max(1, len(pairs) // 4)
            is_confirmed = unchanged >= _MIN_MATCHING_IMAGES and changed <= max(1, len(pairs) // 20)
        has_same_names = signature.names_digest == self._names_digest
        is_match = is_consistent if is_same_location else is_confirmed and has_same_names
        return (is_same_location, unchanged) if is_match else None


def _sample_labels(engines: list[QueryEngine]) -> tuple[str, dict[str, _TileLabels], list[str]]:
    """Return a digest of all tile names, a sample of labels, and the sample's distinctive tiles.

    The sample depends only on the names. A tile is distinctive if unrelated datasets are unlikely
    to share its labels: it has several classes, or it is an image outside the commonest class.
    """
    names = sorted({name for engine in engines for name in engine.tiles})
    sampled_names = set(
        heapq.nsmallest(_SAMPLE_SIZE, names, lambda name: zlib.crc32(name.encode(errors="replace")))
    )
    tiles, distinctive = {}, []
    for engine in engines:
        is_spatial = engine.schema.spatial
        class_names = dict(zip(engine.legend.codes, engine.legend.names, strict=True))
        class_counts = (engine.count(["tile", "truth"]) > 0).sum(axis=1) if is_spatial else None
        for index, name in enumerate(engine.tiles):
            if name in sampled_names and name not in tiles:
                checksum = int(engine.label_counts.truth_checksums[index])
                class_name = "" if is_spatial else class_names.get(checksum, "")
                tiles[name] = _TileLabels(checksum, class_name)
                if class_counts is not None and class_counts[index] > 1:
                    distinctive.append(name)
    if not engines[0].schema.spatial:
        [(commonest, _)] = Counter(tiles.values()).most_common(1)
        distinctive = [name for name, labels in tiles.items() if labels != commonest]
    return compute_digest(names), tiles, distinctive


def _get_signature_path(review_path: Path) -> Path:
    return review_path.parent / "signatures" / review_path.name


def _read_signature(review_path: Path) -> _Signature | None:
    """Return the signature of a list, or None if it is missing or corrupt."""
    path = _get_signature_path(review_path)
    return _parse_signature_file(path, get_file_signature(path))


@lru_cache(maxsize=256)
def _parse_signature_file(path: Path, file_signature: str) -> _Signature | None:
    """Parse `path`. `file_signature` only keys the cache, which every gesture consults."""
    try:
        content = json.loads(path.read_bytes())
        tiles = {name: _TileLabels(*labels) for name, labels in content["tiles"].items()}
        return _Signature(frozenset(content["locations"]), content["names"], tiles)
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        return None
