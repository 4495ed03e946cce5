"""Cubes that xarray reads: a Dataset or DataArray, with or without Dask, and NetCDF files."""

import errno
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import accumulate
from typing import Any

import numpy as np

from explorer.core.errors import InputError, import_optional_dependency
from explorer.core.files import get_file_signature
from explorer.io.cubes.variable import Cube, Region, Variable, compute_chunk_edges
from explorer.io.storage import LOCAL

_NETCDF_LOCK = threading.RLock()  # one thread must not close a file that another is reading


class XarrayVariable(Variable):
    def __init__(self, variable: Any, origin: str) -> None:
        self._variable, edges = variable, None
        stored_chunks = variable.encoding.get("preferred_chunks") or {}
        if variable.chunks:
            edges = [[0, *accumulate(sizes)] for sizes in variable.chunks]
        elif variable.ndim and all(isinstance(stored_chunks.get(d), int) for d in variable.dims):
            edges = compute_chunk_edges(variable.shape, [stored_chunks[d] for d in variable.dims])  # type: ignore[assignment]
        attributes = dict(variable.attrs)
        if grid_mapping := variable.encoding.get("grid_mapping"):
            attributes.setdefault("grid_mapping", grid_mapping)
        dtype = variable.dtype if isinstance(variable.dtype, np.dtype) else np.dtype(object)
        dimensions = list(map(str, variable.dims))
        super().__init__(origin, dimensions, variable.shape, dtype, attributes, edges)

    def load(self, region: Region) -> np.ndarray:
        try:
            part = self._variable[region]
            if part.chunks and not _has_futures(part.data):
                # Tiles are already read in parallel, possibly inside a Dask worker's only thread.
                part = part.compute(scheduler="synchronous")
            return np.asarray(part.values)
        except Exception as error:  # a task graph or a backend may raise anything
            raise create_read_error(self.origin, error) from OSError(errno.EIO, str(error))


class NetcdfVariable(XarrayVariable):
    """The file is closed after each read, because HDF5's lock would prevent rewriting it."""

    is_persistent = True

    def __init__(self, variable: Any, store: Any, path: str, origin: str) -> None:
        super().__init__(variable, origin)
        self._store, self._path = store, path

    def load(self, region: Region) -> np.ndarray:
        with _NETCDF_LOCK, closing(self._store):
            return super().load(region)

    def get_signature(self, region: Region) -> str:
        return get_file_signature(self._path)


def create_read_error(origin: str, error: Exception) -> InputError:
    return InputError(f"{origin}: cannot be read ({type(error).__name__}: {error}).")


def wrap_xarray(value: Any, origin: str) -> Cube:
    """Loaded values are copied, so that changing them cannot contradict an earlier result."""
    value = value.copy(deep=True)  # lazy values stay lazy
    variables = {
        str(name): XarrayVariable(coordinate.variable, f"{origin}#{name}")
        for name, coordinate in value.coords.items()
    }
    coordinate_names = frozenset(variables)
    if hasattr(value, "data_vars"):
        for name, array in value.data_vars.items():
            variables[str(name)] = XarrayVariable(array.variable, f"{origin}#{name}")
    else:
        variables[""] = XarrayVariable(value.variable, origin)
    return Cube(origin, variables, dict(value.attrs), coordinate_names)


def open_netcdf(path: str, group: str) -> Cube:
    import xarray

    import_optional_dependency("netCDF4", "geo")
    _check_classic_size(path)
    options: Any = dict.fromkeys(("mask_and_scale", "decode_times", "decode_timedelta"), False)
    with _NETCDF_LOCK, _translate_open_errors(path):
        store = xarray.backends.NetCDF4DataStore.open(path, group=group or None)
        with closing(store):
            dataset = xarray.open_dataset(store, cache=False, **options)
    prefix = f"{path}#{group}/" if group else f"{path}#"
    variables = {
        str(name): NetcdfVariable(variable, store, path, f"{prefix}{name}")
        for name, variable in dataset.variables.items()
    }
    return Cube(path, variables, dataset.attrs, frozenset(map(str, dataset.coords)))


def _check_classic_size(path: str) -> None:
    """libnetcdf reads the missing end of a truncated NetCDF-3 file as zeros; SciPy raises."""
    with LOCAL.open_file(path) as file:
        is_classic = file.read(4) in (b"CDF\x01", b"CDF\x02")
    if is_classic:
        from scipy.io import netcdf_file

        with _translate_open_errors(path):
            netcdf_file(path, mmap=True).close()


@contextmanager
def _translate_open_errors(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError, IndexError, RuntimeError) as error:
        raise InputError(f"{path}: truncated, damaged or not a NetCDF file ({error}).") from error


def _has_futures(array: Any) -> bool:
    """A persisted array lives on a cluster, so only its client can compute it."""
    distributed = sys.modules.get("distributed")
    return bool(distributed and distributed.futures_of(array))
