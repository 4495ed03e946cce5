"""Save a trained model, load it in safe mode, and classify images."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from explorer.analysis.accuracy.calibration import DEFAULT_REVIEW_THRESHOLD as REVIEW_BELOW
from explorer.baselines.cnn.image_io import FULL_RANGE, ImageFile, read_image
from explorer.baselines.cnn.run import CHECKPOINT_FILE, MODEL_FILE
from explorer.baselines.versioning import VersionedDocument, parse_document
from explorer.core.errors import InputError
from explorer.core.files import get_natural_sort_key, is_ignored_filename, write_atomically

_DESCRIPTION_MEMBER = "assets/lcexplore.json"
_FORMAT_VERSION = 2


class _ModelDescription(VersionedDocument):
    """The metadata that is added to the .keras archive."""

    classes: list[str]
    image_size: PositiveInt
    white: NonNegativeInt | None = FULL_RANGE
    """Absent from version 1, which scaled 16-bit images over their full range."""


@dataclass(frozen=True)
class Prediction:
    """The classification of one image.

    Attributes
    ----------
    probabilities : dict of str to float
        The probability of each class, in descending order.
    needs_review : bool
        Whether the highest probability is below the review threshold.

    Examples
    --------
    >>> from explorer.baselines import cnn
    >>> prediction = cnn.Prediction({"River": 0.7, "Forest": 0.3}, needs_review=True)
    >>> prediction.label, prediction.confidence
    ('River', 0.7)
    """

    probabilities: dict[str, float]
    needs_review: bool

    @property
    def label(self) -> str:
        """The most probable class."""
        return next(iter(self.probabilities))

    @property
    def confidence(self) -> float:
        """The probability of `label`."""
        return self.probabilities[self.label]

    def to_json(self) -> dict[str, Any]:
        """Return the prediction as `lcexplore predict --json` prints it."""
        return {"pred": self.label, "confidence": self.confidence} | asdict(self)


@dataclass(frozen=True)
class Classifier:
    """A trained CNN, as returned by `load`.

    Attributes
    ----------
    model : keras.Model
        The model from RGB values in 0-255, at any size, to class probabilities.
    classes : list of str
        The class names, in the order of the model's outputs.
    image_size : int
        The side of the training images, in pixels.
    white : int or None
        The 16-bit value that was scaled to 255 in training, if there were 16-bit images.
    """

    model: Any
    classes: list[str]
    image_size: int
    white: int | None = None

    def read_image(self, image: ImageFile, name: str | None = None) -> np.ndarray:
        """Read an image with the size and 16-bit scale used in training.

        Parameters
        ----------
        image : str, pathlib.Path or binary file object
            An image of any size.
        name : str, optional
            The name used in error messages.

        Returns
        -------
        numpy.ndarray of uint8, shape (image_size, image_size, 3)
        """
        return read_image(image, self.image_size, name, self.white)

    def predict_proba(self, pixels: np.ndarray) -> np.ndarray:
        """Compute class probabilities.

        Parameters
        ----------
        pixels : numpy.ndarray of shape (images, height, width, 3)
            Stacked results of `read_image`.

        Returns
        -------
        numpy.ndarray of shape (images, classes)
        """
        return self.model.predict(pixels, batch_size=32, verbose=0)

    def classify_images(
        self, pixels: Sequence[np.ndarray], review_below: float = REVIEW_BELOW
    ) -> list[Prediction]:
        """Classify several images in batches.

        Parameters
        ----------
        pixels : sequence of numpy.ndarray
            Results of `read_image`.
        review_below : float, default 0.8
            The confidence, from 0 to 1, below which `needs_review` is set.

        Returns
        -------
        list of Prediction
        """
        if not 0 <= review_below <= 1:
            raise InputError(f"review_below must be from 0 to 1, not {review_below}.")
        return [
            Prediction(
                {
                    self.classes[index]: float(row[index])
                    for index in np.argsort(-row, kind="stable")
                },
                needs_review=not row.max() >= review_below,
            )
            for row in (self.predict_proba(np.stack(pixels)) if len(pixels) else [])
        ]

    def predict(self, image: ImageFile, review_below: float = REVIEW_BELOW) -> Prediction:
        """Read and classify one image.

        Parameters
        ----------
        image : str, pathlib.Path or binary file object
            An image of any size.
        review_below : float, default 0.8
            The confidence, from 0 to 1, below which `needs_review` is set.

        Returns
        -------
        Prediction

        Raises
        ------
        InputError
            If the image cannot be read, or `review_below` is out of range.
        """
        return self.classify_images([self.read_image(image)], review_below)[0]

    def save(self, path: Path) -> None:
        """Write the model and its description to the .keras file `path`, atomically."""
        description = {
            "version": _FORMAT_VERSION,
            "classes": self.classes,
            "image_size": self.image_size,
            "white": self.white,
        }
        with write_atomically(path, keep_finished=True) as temporary_path:
            self.model.save(temporary_path)
            with ZipFile(temporary_path, "a") as archive:
                archive.writestr(_DESCRIPTION_MEMBER, json.dumps(description))


def find_model(source: str | Path) -> Path | None:
    """Return `source` if it is a .keras file, else the one in that directory, else None."""
    path = Path(source)
    if path.suffix == ".keras" and not path.is_dir():
        return path
    if (path / MODEL_FILE).exists():
        return path / MODEL_FILE
    if (path / CHECKPOINT_FILE).exists():
        raise InputError(f"{path}: training has not finished. Run it again to resume.")
    model_paths = [file for file in path.glob("*.keras") if not is_ignored_filename(file.name)]
    if len(model_paths) > 1:
        raise InputError(f"{path}: contains several .keras files. Pass the path of one.")
    return model_paths[0] if model_paths else None


def load(source: str | Path) -> Classifier:
    """Load a trained CNN in Keras's safe mode, which rejects a model that embeds code.

    Parameters
    ----------
    source : str or pathlib.Path
        The directory of a finished run, or its .keras file.

    Returns
    -------
    Classifier

    Raises
    ------
    InputError
        If the model is missing, unfinished or damaged, embeds code, or needs a later release of
        this package or of Keras.

    Examples
    --------
    With a run from `train`::

        prediction = cnn.load("eurosat-run").predict("field.png")
        print(prediction.label, prediction.confidence)
    """
    path = find_model(source)
    if path is None:
        raise InputError(f"{source}: has no .keras model. Create one with `lcexplore train cnn`.")
    try:
        with ZipFile(path) as archive:
            text = archive.read(_DESCRIPTION_MEMBER)
            description = parse_document(_ModelDescription, text, path, _FORMAT_VERSION)
            saved_keras_version = json.loads(archive.read("metadata.json"))["keras_version"]
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
    except (BadZipFile, KeyError, json.JSONDecodeError) as error:
        raise InputError(f"{path}: is damaged, or not from `lcexplore train cnn`.") from error

    from explorer.baselines.cnn.backend import keras

    try:
        model = keras.saving.load_model(path.resolve(), compile=False, safe_mode=True)
    except (OSError, ValueError, TypeError, KeyError, BadZipFile) as error:
        if get_natural_sort_key(str(saved_keras_version)) > get_natural_sort_key(keras.__version__):
            raise InputError(
                f"{path}: was saved by Keras {saved_keras_version}, and Keras "
                f"{keras.__version__} cannot read it. Upgrade Keras."
            ) from error
        raise InputError(f"{path}: is damaged, or embeds code that safe mode rejects.") from error
    return Classifier(model, description.classes, description.image_size, description.white)
