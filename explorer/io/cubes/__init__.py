"""Data cubes (xarray, Zarr and NetCDF) as lazily read rasters."""
