"""Load and split a directory of images with one subdirectory per class."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np

from explorer.baselines.cnn.image_io import (
    FULL_RANGE,
    IMAGE_SUFFIXES,
    estimate_white_level,
    read_image,
)
from explorer.core.errors import InputError
from explorer.core.files import get_natural_sort_key, is_ignored_filename
from explorer.core.formatting import format_truncated_list
from explorer.core.progress import track_progress

SPLITS = ("train", "validation", "test")
HELD_OUT_FRACTION = 0.15
MAX_DATASET_BYTES = 8 * 2**30
LAYOUT_HINT = "Expected one subdirectory of images per class, such as Forest/ and River/."


@dataclass(frozen=True)
class Patches:
    """The readable images of a directory, as returned by `load_patches`.

    Attributes
    ----------
    root : pathlib.Path
        The absolute path of the directory.
    classes : list of str
        The names of its subdirectories, in natural order.
    paths : list of str
        The path of each image, relative to `root`.
    labels : numpy.ndarray of int32, shape (images,)
        Each image's index into `classes`.
    pixels : numpy.ndarray of uint8, shape (images, size, size, 3)
        The resized RGB images.
    skipped : list of str
        The relative paths of unreadable and duplicate images.
    white : int or None
        The 16-bit value that was scaled to 255, if there were 16-bit images.
    """

    root: Path
    classes: list[str]
    paths: list[str]
    labels: np.ndarray
    pixels: np.ndarray
    skipped: list[str]
    white: int | None = None

    def compute_fingerprint(self) -> str:
        """Return the SHA-256 digest of the paths and pixels, in hexadecimal."""
        digest = sha256("\n".join(self.paths).encode(errors="surrogateescape"))
        digest.update(self.pixels.data)
        return digest.hexdigest()


def log_to_stderr(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def list_images(root: Path, log: Callable[[str], object]) -> dict[str, list[Path]]:
    """Return the image files of each class, in a fixed order."""
    if not root.is_dir():
        raise InputError(f"{root}: not a directory. {LAYOUT_HINT}")
    entries = _list_entries(root)
    class_directories = [entry for entry in entries if entry.is_dir()]
    if len(class_directories) < 2:
        is_nested = class_directories and any(
            entry.is_dir() for entry in _list_entries(class_directories[0])
        )
        hint = f" Did you mean {class_directories[0]}?" if is_nested else ""
        raise InputError(f"{root}: has fewer than two class directories. {LAYOUT_HINT}{hint}")
    paths_by_class, ignored_paths = {}, [entry for entry in entries if not entry.is_dir()]
    for directory in class_directories:
        children = _list_entries(directory)
        if any(entry.is_dir() for entry in children):
            raise InputError(f"{directory}: has subdirectories, so is not a class. {LAYOUT_HINT}")
        images = [path for path in children if path.suffix.lower() in IMAGE_SUFFIXES]
        ignored_paths += [path for path in children if path.suffix.lower() not in IMAGE_SUFFIXES]
        paths_by_class[directory.name] = images
        if not images:
            raise InputError(
                f"{directory}: this class has no images ({', '.join(IMAGE_SUFFIXES)}). "
                "Add some, or remove the directory."
            )
    if ignored_paths:
        count = len(ignored_paths)
        log(f"Files ignored as not images of a class: {count:,}, such as {ignored_paths[0]}.")
    return paths_by_class


def load_patches(
    directory: str | Path,
    size: int = 64,
    log: Callable[[str], object] = log_to_stderr,
    white: int | None = None,
) -> Patches:
    """Read a directory with one subdirectory of images per class into memory.

    Unreadable images are skipped. So are exact duplicates within a class, which could otherwise
    be in both the training split and the test split.

    Parameters
    ----------
    directory : str or pathlib.Path
        At least two classes, with at least three distinct images each.
    size : int, default 64
        The side to which every image is resized, in pixels.
    log : callable, optional
        Called with each message, such as the name of a skipped image. By default, messages are
        printed to standard error.
    white : int, optional
        The 16-bit value that is scaled to 255. By default it is estimated from the images.

    Returns
    -------
    Patches

    Raises
    ------
    InputError
        If the layout is invalid, or the resized images would exceed 8 GiB.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> from explorer.baselines import cnn
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     for name in ("Forest", "River"):
    ...         Path(directory, name).mkdir()
    ...         for value in range(3):
    ...             Image.new("L", (20, 20), value).save(Path(directory, name, f"{value}.png"))
    ...     patches = cnn.load_patches(directory, size=16)
    >>> patches.classes, patches.pixels.shape
    (['Forest', 'River'], (6, 16, 16, 3))
    """
    root = Path(directory)
    paths_by_class = list_images(root, log)
    labelled_paths = [
        (label, path) for label, paths in enumerate(paths_by_class.values()) for path in paths
    ]
    if len(labelled_paths) * size * size * 3 > MAX_DATASET_BYTES:
        raise InputError(
            f"{root}: {len(labelled_paths):,} images of {size}×{size} pixels need more than "
            f"{MAX_DATASET_BYTES // 2**30} GiB of memory. Use fewer images or a smaller size."
        )
    white = white or estimate_white_level([path for _, path in labelled_paths])
    if white not in (None, FULL_RANGE):
        log(f"In 16-bit images, 0 to {white:,} becomes 0 to 255.")
    pixels = np.empty((len(labelled_paths), size, size, 3), np.uint8)
    paths: list[str] = []
    labels, skipped, duplicates = [], [], []
    path_by_digest: dict[tuple[int, bytes], str] = {}
    for label, path in track_progress("Reading images", labelled_paths, len(labelled_paths)):
        name = path.relative_to(root).as_posix()
        try:
            pixels[len(paths)] = image = read_image(path, size, white=white)
        except InputError as error:
            skipped.append(name)
            log(f"Left out {error}")
            continue
        if path_by_digest.setdefault((label, sha256(image.data).digest()), name) != name:
            duplicates.append(name)
        else:
            paths.append(name)
            labels.append(label)
    if duplicates:
        log(f"Left out as exact copies of other images: {format_truncated_list(duplicates)}.")
        skipped += duplicates
    class_sizes = np.bincount(labels, minlength=len(paths_by_class))
    for name, count in zip(paths_by_class, class_sizes, strict=True):
        if count < len(SPLITS):
            raise InputError(
                f"{root / name}: this class has {count} distinct readable images, and needs "
                f"at least {len(SPLITS)}: one each to train, validate and test."
            )
    return Patches(
        root=root.resolve(),
        classes=list(paths_by_class),
        paths=paths,
        labels=np.array(labels, np.int32),
        pixels=pixels[: len(paths)],
        skipped=skipped,
        white=white,
    )


def split(labels: np.ndarray, seed: int = 0) -> np.ndarray:
    """Assign images to the training, validation and test splits: 70/15/15 within each class.

    Parameters
    ----------
    labels : numpy.ndarray of shape (images,)
        The class of each image.
    seed : int, default 0
        The seed of the assignment.

    Returns
    -------
    numpy.ndarray of str, shape (images,)
        "train", "validation" or "test". A class of three or more images is in every split.

    Examples
    --------
    >>> import numpy as np
    >>> from explorer.baselines import cnn
    >>> splits = cnn.split(np.repeat([0, 1], 100))
    >>> [int((splits == name).sum()) for name in ("train", "validation", "test")]
    [140, 30, 30]
    """
    rng = np.random.default_rng(seed)
    split_indices = np.zeros(len(labels), np.intp)
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        held_out_count = max(1, round(HELD_OUT_FRACTION * len(members)))
        split_indices[members[:held_out_count]] = SPLITS.index("validation")
        split_indices[members[held_out_count : 2 * held_out_count]] = SPLITS.index("test")
    return np.array(SPLITS)[split_indices]


def _list_entries(directory: Path) -> list[Path]:
    try:
        entries = [entry for entry in directory.iterdir() if not is_ignored_filename(entry.name)]
    except OSError as error:
        raise InputError(f"{directory}: cannot be listed ({error.strerror}).") from error
    return sorted(entries, key=lambda entry: get_natural_sort_key(entry.name))
