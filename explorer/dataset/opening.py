"""`open_dataset`, the entry point for every kind of input."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

from explorer.dataset.dataset import Dataset
from explorer.io.request import Request

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

type PathInput = str | PathLike[str]
type Input = PathInput | ArrayLike | Sequence[Input] | Mapping[str, Input] | Iterator[Any]
type TableInput = PathInput | pd.DataFrame
type LabelType = Literal["labels", "scores", "colours"]
type BandValues = float | Sequence[float]


def open_dataset(
    data: Input | None = None,
    *,
    truth: Input | None = None,
    pred: Input | None = None,
    image: Input | None = None,
    clouds: Input | None = None,
    prob: Input | None = None,
    confidence: Input | None = None,
    layers: Input | None = None,
    config: PathInput | None = None,
    classes: Sequence[str] | Mapping[int, str | Mapping[str, str]] | None = None,
    ignore: int | Sequence[int] | None = None,
    ignore_colours: str | Sequence[str] | None = None,
    recode: Mapping[str, Mapping[int, int | Literal["ignore"]]] | None = None,
    truth_type: LabelType | None = None,
    pred_type: LabelType | None = None,
    truth_band: int | None = None,
    pred_band: int | None = None,
    score_type: Literal["probabilities", "logits"] | None = None,
    score_threshold: float | None = None,
    score_scale: float | None = None,
    prob_classes: Sequence[int] | None = None,
    truth_field: str | None = None,
    truth_layer: str | None = None,
    id_field: str | None = None,
    background: int | None = None,
    bands: Sequence[str] | None = None,
    sensor: Literal["sentinel2", "landsat457", "landsat89", "hls_l30", "hls_s30"] | None = None,
    dates: Sequence[str | date] | None = None,
    gaps: Sequence[str | date] | None = None,
    offset: BandValues | Mapping[str, BandValues] | None = None,
    scale: BandValues | Mapping[str, BandValues] | None = None,
    image_nodata: float | Literal["none"] | None = None,
    cloud_mask: Literal["binary", "scl", "qa60", "landsat_qa", "hls_fmask", "probability"]
    | None = None,
    cloudy_values: Sequence[int] | None = None,
    cloud_threshold: float | None = None,
    cloud_scale: float | None = None,
    cloud_nodata: float | Literal["none"] | None = None,
    pixel_size: float | None = None,
    boundary_width: int | None = None,
    tile_size: int | None = None,
    tile_metadata: TableInput | None = None,
    zones: PathInput | None = None,
    zone_field: str | None = None,
    zone_layer: str | None = None,
    embeddings: Input | TableInput | None = None,
    categories: str | Sequence[str] | Mapping[str, Mapping[int, str]] | None = None,
    quantities: str | Sequence[str] | None = None,
    groups: str | Mapping[str, str | Sequence[str]] | None = None,
    paths: Mapping[str, Any] | None = None,
    version: int | None = None,
    example: bool | None = None,
    storage_options: Mapping[str, Any] | None = None,
    scheduler: str | None = None,
) -> Dataset:
    """Open predictions with their truth, from files or arrays. Pixels are read when first needed.

    Each keyword from `classes` to `example` is also a key of ``dataset.toml``, which it
    overrides; None leaves the choice to that file and to the data's own metadata.

    Parameters
    ----------
    data : path, DataFrame or generator, optional
        A directory of models or tiles, a table of predictions, or a ``dataset.toml``. A generator
        yields batches: ``(truth, pred)`` pairs, or dicts of `TileWriter.write_batch`'s keywords.
    truth, pred : path, array, list or dict, optional
        Reference labels, and predicted labels or scores. A dict of `pred` names several models.
    image, clouds : path, array, list or dict, optional
        Imagery and cloud masks, on one or more dates.
    prob, confidence : path, array, list or dict, optional
        Class probabilities, or only the probability of the predicted class.
    layers : path, list or dict, optional
        Further per-pixel values by name, each of which becomes a feature.
    config : path, optional
        A ``dataset.toml`` to use in place of those beside the data.
    classes : list or dict, optional
        Class names from code 0, or by code; a value may be ``{"name": ..., "colour": ...}``.
    ignore : int or list of int, optional
        The stored values that are no class. Replaces the default rule on both sides.
    ignore_colours : str or list of str, optional
        The colours of a mask that are no class.
    recode : dict, optional
        New codes by old code, under ``"truth"``, ``"pred"``, ``"all"`` or a model's name.
    truth_type, pred_type : {"labels", "scores", "colours"}, optional
        What the values are; needed only where they allow two readings.
    truth_band, pred_band : int, optional
        The band that holds the class codes, from 1.
    score_type : {"probabilities", "logits"}, optional
        What the scores are; needed only where they allow two readings.
    score_threshold : float, optional
        For one band of scores, the probability at which the positive class begins. Default 0.5.
    score_scale, cloud_scale : float, optional
        The stored value of probability 1 in one band of scores, and in a cloud probability.
    prob_classes : list of int, optional
        The stored class code of each plane of scores.
    truth_field, truth_layer, id_field : str, optional
        For vector truth: the class's field, the layer, and the field of polygon ids.
    background : int, optional
        For vector truth: the class of pixels under no feature. By default they are ignored.
    bands : list of str, optional
        The imagery's band names, such as ``["blue", "green", "red", "nir"]``.
    sensor : str, optional
        The sensor whose band numbers, such as ``B08``, the imagery uses.
    dates, gaps : list of str or date, optional
        The dates of the imagery and cloud masks, and those that do not follow the previous one.
    offset, scale : float, list of float or dict, optional
        Reflectance is ``(stored + offset) * scale``: one value, one a band, or either by date.
    image_nodata, cloud_nodata : float or "none", optional
        The stored value that means no observation. Replaces the file's own.
    cloud_mask : str, optional
        The product that the cloud masks come from.
    cloudy_values : list of int, optional
        The mask's cloudy codes, for any other product.
    cloud_threshold : float, optional
        The lowest cloud probability that is cloudy, from 0 to 1. Default 0.5.
    pixel_size : float, optional
        In metres. By default it comes from the coordinate system.
    boundary_width : int, optional
        The maximum distance in pixels from a boundary at which an error is a boundary error.
    tile_size : int, optional
        The side in pixels of the tiles that scenes are cut into.
    tile_metadata : path or DataFrame, optional
        A table whose ``tile`` column names tiles or scenes. Each other column becomes a feature.
    zones : path, optional
        Polygons in any CRS, such as districts, which give the category ``zone``.
    zone_field, zone_layer : str, optional
        The field that holds each zone's name, and the layer if the file has several.
    embeddings : path, array, DataFrame or dict, optional
        Vectors for each image, tile, patch or pixel, which give ``embedding_x``, ``embedding_y``
        and ``embedding_cluster``. A dict holds them by tile, or any of these by model.
    categories : list of str or dict, optional
        Numeric layers and columns that are categories; a dict also names their codes.
    quantities : list of str, optional
        Layers and columns that are quantities, although their name or metadata suggests ids.
    groups : str or dict, optional
        The name of a column or categorical layer, or tile names or patterns by group. A group is
        resampled and held out as a whole.
    paths, version, example : optional
        The remaining keys of ``dataset.toml``: inputs by role, its format version, and whether it
        is the shipped example.
    storage_options : dict, optional
        Passed to fsspec for data in object storage.
    scheduler : str, optional
        The address of a Dask scheduler whose workers build the index.

    Returns
    -------
    Dataset

    Raises
    ------
    InputError
        If an option is invalid, or the inputs cannot be read or allow several readings.

    Examples
    --------
    >>> import numpy as np
    >>> truth = np.array([[0, 1, 2], [0, 255, 2]])
    >>> pred = np.array([[0, 1, 1], [0, 2, 2]])
    >>> data = open_dataset(truth=truth, pred=pred, classes=["Forest", "Rubber", "Mining"])
    >>> data.confusion().accuracy
    0.8
    """
    arguments = dict(locals())
    del arguments["scheduler"]
    return Dataset(Request(**arguments), scheduler)
