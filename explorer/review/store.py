"""The file that stores a review list. Any number of browser tabs and processes may share it."""

import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from explorer.core.errors import InputError
from explorer.core.files import get_cache_root, write_atomically
from explorer.core.formatting import format_count
from explorer.review.annotations import (
    MAX_REVIEW_BYTES,
    Annotation,
    Review,
    ReviewRegion,
    SavedSelection,
    compute_labels_digest,
)
from explorer.review.location import ReviewLocator
from explorer.state import State, StateSnapshot

_LOCK_TIMEOUT_SECONDS = 10


class ReviewFile:
    """A review list on disk.

    Every update reads the file under a lock and replaces it atomically. A file that is not a
    valid review list is never overwritten. `on_update` is called after each successful update.
    """

    def __init__(self, path: str | Path, on_update: Callable[[], None] | None = None) -> None:
        self.path = Path(path).expanduser().resolve()
        self._on_update = on_update

    def read(self) -> Review:
        """Return the stored list, which is empty if the file is missing or empty."""
        try:
            if self.path.exists() and not self.path.is_file():
                raise InputError(f"{self.path}: is not a file, so it cannot hold a review list.")
            with self.path.open("rb") as file:
                content = file.read(MAX_REVIEW_BYTES + 1)
        except FileNotFoundError:
            return Review()
        except OSError as error:
            raise InputError(f"{self.path}: cannot be read ({error.strerror}).") from error
        return Review.from_bytes(content, self.path) if content else Review()

    def apply_update(self, update: Callable[[Review], Review]) -> Review:
        """Replace the stored list with `update(previous)`, and return `previous`."""
        if any(map(self.path.is_relative_to, get_cache_root().resolve().glob("lcexplore-*"))):
            raise InputError(f"{self.path}: is in the cache, which may be cleared at any time.")
        self.read()  # Validate first, so that no lock file is created beside an unrelated file.
        lock_path = self.path.with_name(f".{self.path.name}.lock")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(lock_path, timeout=_LOCK_TIMEOUT_SECONDS):
                previous = self.read()
                self._write_bytes(update(previous).to_bytes())
        except Timeout as error:
            raise InputError(f"{self.path}: is locked by another process. Try again.") from error
        except OSError as error:
            raise InputError(f"{self.path}: cannot be written ({error.strerror}).") from error
        if self._on_update:
            self._on_update()
        return previous

    def _write_bytes(self, content: bytes) -> None:
        if len(content) > MAX_REVIEW_BYTES:
            raise InputError(
                f"{self.path}: would exceed {MAX_REVIEW_BYTES:,} bytes. Start another review list."
            )
        with write_atomically(self.path) as temporary, temporary.open("wb") as file:
            if self.path.exists():
                shutil.copymode(self.path, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def annotate_region(
        self, region: ReviewRegion, model: str, verdict: str | None = None, note: str | None = None
    ) -> None:
        """Create or update the annotation of `region`. None leaves a field unchanged."""
        time = datetime.now(UTC).isoformat(timespec="seconds")

        def update_review(review: Review) -> Review:
            previous = review.annotations.get(region.key, Annotation(region, "unsure"))
            new_note = previous.note if note is None else note
            return review.with_annotation(
                Annotation(region, verdict or previous.verdict, new_note, model, time)
            )

        self.apply_update(update_review)

    def save_selection(self, name: str, snapshot: StateSnapshot) -> None:
        """Store the selection of `snapshot` as `name`."""
        if not snapshot.where:
            raise InputError("Select something first, then name it.")
        digest = compute_labels_digest(snapshot.engine)
        selection = SavedSelection(name.strip(), str(snapshot.where), snapshot.data.name, digest)
        self.apply_update(lambda review: review.merge_entries(selections=[selection]))

    def import_review(self, other: Review, origin: object, snapshot: StateSnapshot) -> str:
        """Merge the entries of `other` that apply to this dataset, and return a status message.

        Raises `InputError`, naming `origin`, if `other` has entries and none of them applies.
        """
        engines = list(map(snapshot.data.model, snapshot.data.models))
        annotations = [
            annotation
            for annotation in other.annotations.values()
            if any(not annotation.region.describe_mismatch(engine) for engine in engines)
        ]
        selections, mismatches = [], []
        for selection in other.selections.values():
            if mismatch := describe_selection_mismatch(selection, snapshot):
                mismatches.append(mismatch)
            else:
                selections.append(selection)
        skipped_count = len(other.annotations) - len(annotations) + len(mismatches)
        if skipped_count and not (annotations or selections):
            message = (
                f"{origin}: was made on other data or features, and none of it fits this dataset."
            )
            raise InputError(" ".join([message, *mismatches[:1]]))

        previous = self.apply_update(lambda review: review.merge_entries(annotations, selections))
        new_count = conflict_count = 0
        for annotation in annotations:
            if (existing := previous.annotations.get(annotation.region.key)) is None:
                new_count += 1
            elif replace(existing, time=annotation.time) != annotation:
                conflict_count += 1
        digest = compute_labels_digest(snapshot.engine)
        other_datasets = {entry.dataset for entry in selections if entry.labels != digest}

        sentences = [
            f"Loaded {format_count(new_count, 'new mark')} and "
            f"{format_count(len(selections), 'selection')}."
        ]
        if conflict_count:
            sentences.append(f"Kept your own mark on {format_count(conflict_count, 'place')}.")
        if skipped_count:
            sentences += [f"Left out {skipped_count:,} that do not fit this data.", *mismatches[:1]]
        if other_datasets:
            names = ", ".join(sorted(other_datasets))
            sentences.append(
                f"Selections made on other data ({names}) may mean something else here."
            )
        return " ".join(sentences)


def describe_selection_mismatch(selection: SavedSelection, snapshot: StateSnapshot) -> str:
    """Return why `selection` is invalid for the model of `snapshot`, or "" if it is valid."""
    try:
        snapshot.engine.resolve_selection(selection.where)
    except InputError as error:
        return str(error)
    return ""


def get_review_file(state: State) -> ReviewFile:
    """Return the file that `state.review_path` names, or else the dataset's default file."""
    if state.review_path:
        return ReviewFile(state.review_path)
    locator = ReviewLocator(state.data)
    path = locator.find_path()
    locator.update_signature(path)
    return ReviewFile(path, on_update=lambda: locator.update_signature(path))
