"""Annotations, named selections, and their serialization as JSON."""

import json
import reprlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from explorer.core.errors import InputError
from explorer.core.files import compute_digest
from explorer.core.limits import MAX_SELECTION_CHARACTERS
from explorer.core.version import PRODUCT_NAME
from explorer.engine.query_engine import QueryEngine

FORMAT_NAME, FORMAT_VERSION = f"{PRODUCT_NAME} review", 1
VERDICTS = {"model_error": "Model error", "label_error": "Label error", "unsure": "Unsure"}
MAX_REVIEW_BYTES = 10_000_000
MAX_NOTE_LENGTH = 2_000
MAX_NAME_LENGTH = 200


@dataclass(frozen=True)
class ReviewRegion:
    """A whole tile or image, or a subset of a tile's pixels. It is independent of any model."""

    tile: str
    labels: int
    """The checksum of the tile's truth, so that a verdict is never applied to other labels."""
    runs: str = ""
    """Row-major run lengths, alternately outside and inside the region; empty for a whole tile."""

    @classmethod
    def from_mask(
        cls, engine: QueryEngine, tile: str, mask: np.ndarray | None = None
    ) -> ReviewRegion:
        """Create the region of a boolean (H, W) `mask`, or of the whole tile if it is None."""
        checksum = int(engine.label_counts.truth_checksums[engine.tile_reader.get_tile_index(tile)])
        if mask is None:
            return cls(tile, checksum)
        run_ends = np.flatnonzero(np.diff(mask.ravel(), prepend=False, append=False))
        return cls(tile, checksum, " ".join(map(str, np.diff(run_ends, prepend=0))))

    @cached_property
    def key(self) -> str:
        return compute_digest(self.tile, self.labels, self.runs)

    @cached_property
    def _run_lengths(self) -> np.ndarray:
        return np.array(self.runs.split(), np.int64)

    def _get_tile_shape(self, engine: QueryEngine) -> np.ndarray:
        return engine.label_counts.shapes[engine.tile_reader.get_tile_index(self.tile)]

    def count_pixels(self, engine: QueryEngine) -> int:
        if self.runs:
            return int(self._run_lengths[1::2].sum())
        return int(self._get_tile_shape(engine).prod())

    def to_mask(self, engine: QueryEngine) -> np.ndarray:
        """Return the region as a boolean (H, W) array."""
        mask = np.full(self._get_tile_shape(engine), not self.runs)
        decoded = np.repeat(np.arange(len(self._run_lengths)) % 2 == 1, self._run_lengths)
        mask.ravel()[: len(decoded)] = decoded
        return mask

    def find_central_pixel(self, engine: QueryEngine) -> tuple[int, int]:
        """Return the (row, column) in the region nearest to its centroid, which may lie outside."""
        rows, columns = np.nonzero(self.to_mask(engine))
        nearest = np.hypot(rows - rows.mean(), columns - columns.mean()).argmin()
        return int(rows[nearest]), int(columns[nearest])

    def describe_mismatch(self, engine: QueryEngine) -> str:
        """Return why the region does not apply to the tiles of `engine`, or "" if it does."""
        tile_indices = engine.result_cache.get_or_compute(
            "tile indices", lambda: {tile: index for index, tile in enumerate(engine.tiles)}
        )
        if (index := tile_indices.get(self.tile)) is None:
            return "not in this data"
        has_same_labels = engine.label_counts.truth_checksums[index] == self.labels
        is_in_bounds = self._run_lengths.sum() <= engine.label_counts.shapes[index].prod()
        return "" if has_same_labels and is_in_bounds else "labels have changed"


@dataclass(frozen=True)
class Annotation:
    """A verdict and a note on one region."""

    region: ReviewRegion
    verdict: str
    note: str = ""
    model: str = ""
    """The name of the model that was displayed."""
    time: str = ""

    def __post_init__(self) -> None:
        if self.verdict not in VERDICTS:
            raise InputError(
                f"A verdict must be one of {', '.join(VERDICTS)}, got {reprlib.repr(self.verdict)}."
            )
        if len(self.note) > MAX_NOTE_LENGTH:
            raise InputError(
                f"A note can have at most {MAX_NOTE_LENGTH:,} characters, got {len(self.note):,}."
            )

    def to_dict(self) -> dict[str, object]:
        """Return the fields of the region and of the annotation as one flat JSON object."""
        # `asdict` is several times slower, and every change to a list serializes all of it.
        region = self.region
        values = {"tile": region.tile, "labels": region.labels, "runs": region.runs}
        return values | {name: value for name, value in vars(self).items() if name != "region"}


@dataclass(frozen=True)
class SavedSelection:
    """A named selection."""

    name: str
    where: str
    dataset: str
    labels: str
    """The digest of the truth on which it was made; see `compute_labels_digest`."""

    def __post_init__(self) -> None:
        if not 0 < len(self.name) <= MAX_NAME_LENGTH:
            raise InputError(
                f"A selection needs a name of 1 to {MAX_NAME_LENGTH} characters, "
                f"got {len(self.name):,}."
            )
        if len(self.where) > MAX_SELECTION_CHARACTERS:
            raise InputError(
                f"A selection can have at most {MAX_SELECTION_CHARACTERS:,} characters, "
                f"got {len(self.where):,}."
            )


@dataclass(frozen=True)
class Review:
    """An immutable review list."""

    annotations: dict[str, Annotation] = field(default_factory=dict)
    """Keyed by `ReviewRegion.key`, oldest first."""
    selections: dict[str, SavedSelection] = field(default_factory=dict)
    """Keyed by name."""

    def with_annotation(self, annotation: Annotation) -> Review:
        return replace(self, annotations=self.annotations | {annotation.region.key: annotation})

    def drop_annotation(self, key: str) -> Review:
        annotations = dict(self.annotations)
        annotations.pop(key, None)
        return replace(self, annotations=annotations)

    def drop_selection(self, name: str) -> Review:
        selections = dict(self.selections)
        selections.pop(name, None)
        return replace(self, selections=selections)

    def merge_entries(
        self, annotations: Iterable[Annotation] = (), selections: Iterable[SavedSelection] = ()
    ) -> Review:
        """Return a copy with these entries added and none replaced.

        An annotated region keeps its annotation. A selection whose name is already used by a
        different selection gets a numeric suffix.
        """
        merged = replace(self, annotations=dict(self.annotations), selections=dict(self.selections))
        for annotation in annotations:
            merged.annotations.setdefault(annotation.region.key, annotation)
        collisions: Counter[str] = Counter()
        for selection in selections:
            name = selection.name
            while name in merged.selections and merged.selections[name].where != selection.where:
                collisions[selection.name] += 1
                stem = selection.name[: MAX_NAME_LENGTH - 10]
                name = f"{stem} ({collisions[selection.name] + 1})"
            merged.selections.setdefault(name, replace(selection, name=name))
        return merged

    def to_bytes(self) -> bytes:
        """Serialize as JSON with one entry per line, which gives readable diffs."""
        arrays = {
            "marks": map(Annotation.to_dict, self.annotations.values()),
            "selections": map(vars, self.selections.values()),
        }
        members = [
            f'"{key}": [\n' + ",\n".join(map(json.dumps, entries)) + "\n]"
            for key, entries in arrays.items()
        ]
        header = f'"format": "{FORMAT_NAME}", "version": {FORMAT_VERSION}'
        return f"{{{header},\n{', '.join(members)}}}\n".encode()

    @classmethod
    def from_bytes(cls, content: bytes, origin: object) -> Review:
        """Parse and validate `content`. Every `InputError` starts with `origin`, a file name."""
        from explorer.review.file_format import Entries, Header, parse_record

        if len(content) > MAX_REVIEW_BYTES:
            raise InputError(
                f"{origin}: exceeds {MAX_REVIEW_BYTES:,} bytes, a review list's limit."
            )
        try:
            # Pydantic's JSON parser rejects the lone surrogates of undecodable file names.
            document = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{origin}: not a review list, or damaged ({error}).") from error
        if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
            raise InputError(f"{origin}: not a review list ('format' is not {FORMAT_NAME!r}).")
        try:
            if (version := parse_record(Header, document).version) <= FORMAT_VERSION:
                entries = parse_record(Entries, document)
                annotations = [
                    Annotation(
                        ReviewRegion(record.tile, record.labels, record.runs),
                        record.verdict,
                        record.note,
                        record.model,
                        record.time,
                    )
                    for record in entries.marks
                ]
                selections = [SavedSelection(**dict(record)) for record in entries.selections]
                return cls().merge_entries(annotations, selections)
        except ValueError as error:
            raise InputError(f"{origin}: is damaged ({str(error).removesuffix('.')}).") from error
        raise InputError(
            f"{origin}: has version {version}, and this release reads version {FORMAT_VERSION}. "
            f"Upgrade {PRODUCT_NAME}."
        )


def compute_labels_digest(engine: QueryEngine) -> str:
    """Return a digest of the name and truth checksum of every tile."""
    return engine.result_cache.get_or_compute(
        "labels", lambda: compute_digest(engine.tiles, engine.label_counts.truth_checksums.tolist())
    )
