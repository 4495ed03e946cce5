"""Select endmembers for linear spectral unmixing, and register their fractions as features."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from explorer.core.errors import InputError, UnavailableError
from explorer.core.selection import SelectionLike
from explorer.features import unmixing as unmixing_features
from explorer.features.unmixing import DEFAULT_PREFIX, Endmembers, UnmixingFunction
from explorer.io.formats.endmembers import MAX_BYTES, parse_endmembers

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

_MAX_PIXELS_PER_CLASS = 20_000


def get_endmembers(engine: QueryEngine, stem: str = DEFAULT_PREFIX) -> Endmembers:
    """Return the endmembers of ``<stem>_purity``; by default, those of the class interiors."""
    compute = engine.registry.get_feature(f"{stem}_purity").compute
    if not isinstance(compute, UnmixingFunction):
        raise UnavailableError(f"'{stem}_purity' is not an unmixing feature.")
    return compute.get_endmembers()


def from_file(engine: QueryEngine, path: str | Path) -> Endmembers:
    r"""Read endmembers from a CSV file.

    Parameters
    ----------
    engine : QueryEngine
        The model, from `Dataset.model`.
    path : str or pathlib.Path
        A table with a row for each endmember, a ``name`` column and a column for each band. Values
        are in the data's units, after any scale and offset.

    Returns
    -------
    Endmembers
        The names, and spectra of shape (endmembers, bands), for `use_endmembers`.

    Raises
    ------
    InputError
        If the file is unreadable or malformed, the endmembers do not determine unique fractions,
        or the dataset has no reflectance bands.

    Examples
    --------
    >>> import explorer, tempfile
    >>> unet = explorer.open_demo().model("unet")
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = Path(directory, "pure.csv")
    ...     _ = path.write_text(
    ...         "name,blue,green,red,nir,swir1,swir2\n"
    ...         "canopy,0.03,0.05,0.03,0.36,0.16,0.07\n"
    ...         "soil,0.12,0.17,0.22,0.28,0.36,0.30\n"
    ...     )
    ...     endmembers = from_file(unet, path)
    >>> endmembers.names, endmembers.spectra.shape
    (('canopy', 'soil'), (2, 6))
    """
    try:
        with Path(path).open("rb") as file:
            return from_table(engine, file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error


def from_table(engine: QueryEngine, content: bytes, origin: str) -> Endmembers:
    """Parse `content` as `from_file` does. Error messages name the table as `origin`."""
    _check_availability(engine)
    spectra = parse_endmembers(content, origin, engine.schema.bands)
    matrix = np.array(list(spectra.values())).reshape(-1, len(engine.schema.bands))
    return _validate_endmembers(Endmembers(tuple(spectra), matrix), origin)


def from_selection(engine: QueryEngine, where: SelectionLike) -> Endmembers:
    """Return the median spectrum of each true class among the pixels in `where`.

    One endmember cannot be unmixed, so if `where` holds only one class, the other classes keep
    their default endmembers.
    """
    _check_availability(engine)
    if not engine.resolve_selection(where):
        raise InputError("Select the pure pixels first: lasso them in the scatter, for instance.")
    spectra = _compute_class_medians(engine, where)
    is_valid = np.isfinite(spectra).all(axis=1)
    if not is_valid.any():
        raise InputError("No selected pixel has a value in every band.")
    if is_valid.sum() == 1:
        defaults = unmixing_features.estimate_interior_endmembers(engine.registry.context)
        spectra[~is_valid] = defaults.spectra[~is_valid]
    return _validate_endmembers(Endmembers(engine.legend.labels, spectra), "The selection")


def use_endmembers(engine: QueryEngine, endmembers: Endmembers, stem: str | None = None) -> str:
    """Register the features of a fully constrained unmixing with `endmembers`.

    The features are ``<stem>_purity``, ``<stem>_residual``, and ``<stem>_fraction_<n>`` for each
    endmember, numbered from 1.

    Parameters
    ----------
    engine : QueryEngine
        The model, from `Dataset.model`.
    endmembers : Endmembers
        The pure spectra, for example from `from_file`.
    stem : str, optional
        The prefix of the features' names. The default is derived from a hash of `endmembers`, so
        that a name never refers to two different sets of endmembers.

    Returns
    -------
    str
        The prefix of the features' names.

    Raises
    ------
    InputError
        If `endmembers` does not match the bands or does not determine unique fractions, or the
        dataset has no reflectance bands.

    Examples
    --------
    >>> import explorer
    >>> unet = explorer.open_demo().model("unet")
    >>> spectra = [[0.03, 0.05, 0.03, 0.36, 0.16, 0.07], [0.12, 0.17, 0.22, 0.28, 0.36, 0.30]]
    >>> use_endmembers(unet, Endmembers(("canopy", "soil"), np.array(spectra)), "cover")
    'cover'
    >>> sorted(name for name in unet.registry.features if name.startswith("cover_"))
    ['cover_fraction_1', 'cover_fraction_2', 'cover_purity', 'cover_residual']
    """
    _check_availability(engine)
    bands = engine.schema.bands
    expected_shape = (len(endmembers.names), len(bands))
    if endmembers.spectra.shape != expected_shape:
        raise InputError(
            f"Each endmember needs a name and the bands {', '.join(bands)}: expected spectra of "
            f"shape {expected_shape}, got {endmembers.spectra.shape}."
        )
    _validate_endmembers(endmembers, "The endmembers")
    version = unmixing_features.compute_sha256(endmembers.names, endmembers.spectra.tolist())
    stem = stem or f"mix_{version[:6]}"
    labels = dict(enumerate(endmembers.names, start=1))
    features = unmixing_features.create_unmixing_features(stem, labels, lambda: endmembers, version)
    for feature in features:
        registered = engine.registry.features.get(feature.name)
        if registered is None or registered.version != feature.version:
            engine.registry.add_features(feature)
    return stem


def _compute_class_medians(engine: QueryEngine, where: SelectionLike) -> np.ndarray:
    """Return (classes, bands) medians over a systematic sample; NaN for an absent class."""
    bands = engine.schema.bands
    sample = engine.sample_rows(["truth", *bands], where, _MAX_PIXELS_PER_CLASS)
    spectra = np.column_stack([sample[band] for band in bands])
    is_complete = np.isfinite(spectra).all(axis=1)
    medians = np.full((len(engine.legend), len(bands)), np.nan)
    for index, code in enumerate(engine.legend.codes):
        if (mask := is_complete & (sample["truth"] == code)).any():
            medians[index] = np.median(spectra[mask], axis=0)
    return medians


def _check_availability(engine: QueryEngine) -> None:
    if reason := unmixing_features.get_unavailable_reason(engine.registry.context):
        raise UnavailableError(f"There is no unmixing: {reason}.")


def _validate_endmembers(endmembers: Endmembers, origin: str) -> Endmembers:
    if endmembers.validation_error:
        raise InputError(f"{origin}: {endmembers.validation_error}.")
    return endmembers
