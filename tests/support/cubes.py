"""Data cubes for tests, written by xarray and zarr."""

import warnings

import numpy as np
import pyproj
import xarray as xr

LEFT, TOP, PIXEL_SIZE = 500_000.0, 5_600_000.0, 10.0


def georeference(cube, pixel_size=PIXEL_SIZE, crs="EPSG:32631"):
    """Add north-up cell centres and a CF grid mapping."""
    cube = cube.assign_coords(
        y=TOP - (np.arange(cube.sizes["y"]) + 0.5) * pixel_size,
        x=LEFT + (np.arange(cube.sizes["x"]) + 0.5) * pixel_size,
        spatial_ref=((), 0, pyproj.CRS(crs).to_cf()),
    )
    for variable in cube.data_vars.values():
        variable.attrs["grid_mapping"] = "spatial_ref"
    return cube


def create_cube(shape=(40, 50), seed=0):
    generator = np.random.default_rng(seed)
    truth = generator.integers(0, 3, shape, np.uint8)
    pred = np.where(generator.random(shape) < 0.7, truth, generator.integers(0, 3, shape, np.uint8))
    return georeference(
        xr.Dataset({"label": (("y", "x"), truth), "prediction": (("y", "x"), pred)})
    )


def write_cube(cube, path, **options):
    with warnings.catch_warnings():  # about features that the Zarr 3 specification lacks
        warnings.simplefilter("ignore")
        if path.suffix == ".nc":
            cube.to_netcdf(path, **{"engine": "netcdf4"} | options)
        else:
            cube.to_zarr(path, mode="w", **options)
    return path
