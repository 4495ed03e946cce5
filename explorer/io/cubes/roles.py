"""Opens cubes, and finds the variables of each role by their names."""

import re
from pathlib import Path
from typing import Any

from explorer.core import presets
from explorer.core.errors import InputError
from explorer.io.cubes import coordinates
from explorer.io.cubes.paths import has_zarr_metadata, split_variable
from explorer.io.cubes.raster import Field
from explorer.io.cubes.stores import LocalStore, RemoteStore
from explorer.io.cubes.variable import Cube
from explorer.io.cubes.xarray_cubes import open_netcdf, wrap_xarray
from explorer.io.cubes.zarr_cubes import open_zarr
from explorer.io.pairing.file_names import ROLE_WORDS, File, strip_role_words
from explorer.io.storage import LOCAL, is_path
from explorer.io.urls import Url

# The first match counts: `cloud_prob` is a cloud mask, and `pred_prob` holds probabilities.
_ROLE_ORDER = ("clouds", "confidence", "prob", "pred", "truth", "image")
_OTHER_WORDS = {"spectral": "image", "reflectance": "image", "clarity": "clouds"}
_OTHER_WORDS |= {"fmask": "clouds", "qa60": "clouds", "qa_pixel": "clouds"}
_OTHER_WORDS |= {"scores": "prob", "logits": "prob"}
_BAND_NAME = re.compile(
    rf"(?:sr_)?b\d\d?|b0?8a|coastal|rededge\d?|nir\d*|swir\d+|{'|'.join(presets.DEFAULT_BANDS)}",
    re.I,
)
_WEAK_NAME = re.compile(r"rgb|(?:.*[-_. ])?masks?", re.I)


class CubeOpener:
    """Opens each cube once, so that roles that share it also share its cached chunks."""

    def __init__(self) -> None:
        self._cubes: dict[Any, Cube] = {}

    def open_cube(self, value: Any, title: str) -> tuple[Cube, str]:
        """Return the cube, and the variable that `value` names; empty if it names none."""
        if not is_path(value):
            return wrap_xarray(value, title), ""
        path, name = split_variable(value)
        path = Url(path, value.storage) if isinstance(value, Url) else path
        group, _, name = name.strip("/").rpartition("/")
        if (path, group) not in self._cubes:
            self._cubes[path, group] = self._open_path(path, group)
        cube = self._cubes[path, group]
        if name and name not in cube.variables:
            raise InputError(f"{cube.origin}: has no variable {name!r}. {_list_variables(cube)}")
        return cube, name

    def _open_path(self, path: str, group: str) -> Cube:
        if isinstance(path, Url):
            store = RemoteStore(path)
            if ".zarr" not in store.origin.lower():
                raise InputError(f"{store.origin}: NetCDF is read only from disk. Download it.")
            return open_zarr(store, group)
        if LOCAL.is_file(path := LOCAL.to_absolute(path)):
            return open_netcdf(path, group)
        if not LOCAL.is_directory(path):
            raise InputError(f"{path}: no such file or directory.")
        parent, name = LOCAL.split(path)
        if not group and has_zarr_metadata(parent):  # an array's coordinates are its siblings
            cube = open_zarr(LocalStore(parent), "")
            if name in cube.variables:
                others = frozenset(cube.variables.keys() - {name})
                return Cube(cube.origin, cube.variables, cube.attributes, others)
        return open_zarr(LocalStore(path), group)


def _get_role(name: str) -> str | None:
    role = next((r for r in _ROLE_ORDER if File(f"{name}.nc").has_role_word(r)), None)
    return role or _OTHER_WORDS.get(name.lower())


def find_fields(cube: Cube, role: str) -> list[Field]:
    """Return the variables whose names say that they have `role`."""
    names = [name for name in cube.data_names if _get_role(name) == role]
    if role == "image" and all(map(_WEAK_NAME.fullmatch, names)):
        names = [name for name in cube.data_names if _BAND_NAME.fullmatch(name)] or names
    elif role in ("truth", "image", "clouds"):
        strong = [name for name in names if role == "clouds" or not _WEAK_NAME.fullmatch(name)]
        exact = [name for name in strong if re.fullmatch(ROLE_WORDS[role], name, re.I)]
        if len(names := exact or strong or names) > 1:
            raise InputError(
                f"{cube.origin}: both {' and '.join(map(repr, names))} could be the {role}. "
                f"Give each input separately, as {role}={_format_example(cube, names[0])}."
            )
    return [Field(cube, name) for name in names]


def select_fields(cube: Cube, name: str, role: str) -> list[Field]:
    """Return the variables that a cube given for `role` stands for."""
    if name or "" in cube.variables:
        return [Field(cube, name)]
    if role in _ROLE_ORDER and (fields := find_fields(cube, role)):
        return fields
    names = cube.data_names
    if role in ("image", "layers") and len(names) > 1:
        names = [name for name in names if _get_role(name) is None]
    if len(names) == 1 or (names and role in ("image", "layers")):
        return [Field(cube, name) for name in names]
    raise create_missing_role_error(cube, role)


def create_missing_role_error(cube: Cube, role: str) -> InputError:
    return InputError(
        f"{cube.origin}: no variable is named as the {role}. {_list_variables(cube)} "
        f"Give each input separately, as {role}={_format_example(cube, 'NAME')}."
    )


def find_layers(cube: Cube, truth: Field, used: list[Field]) -> dict[str, Field]:
    """Return the remaining variables that have one value for each pixel of `truth`."""
    spatial = coordinates.find_spatial_dimensions(cube, truth.variable)
    required, allowed = set(spatial or truth.variable.dimensions), set(truth.variable.dimensions)
    return {
        name: Field(cube, name)
        for name in cube.data_names
        if name not in {field.name for field in used}
        and required <= set(cube.variables[name].dimensions) <= allowed
    }


def name_models(fields: list[Field], name: str | None = None) -> dict[str, Field]:
    """Name each variable without its role word, and each entry of a `model` dimension."""
    pairs = []
    for field in fields:
        if count := field.variable.sizes.get("model"):
            labels = field.get_labels("model")
            for index, label in enumerate(range(count) if labels is None else labels):
                pairs.append((str(label), Field(field.cube, field.name, (("model", index),))))
        else:
            stem = Path(field.cube.origin).stem if field.cube.is_stored else "model"
            own_name = "" if field.name.lower() in _OTHER_WORDS else strip_role_words(field.name)
            pairs.append((own_name or stem, field))
    if name and len(pairs) == 1:
        return {name: pairs[0][1]}
    if len(dict(pairs)) < len(pairs):
        origins = " and ".join(field.variable.origin for field in fields)
        raise InputError(
            f"{origins} give two models one name. Name each one, as NAME=PATH#VARIABLE."
        )
    return {f"{name}_{key}" if name else key: field for key, field in pairs}


def _format_example(cube: Cube, name: str) -> str:
    return f"'{cube.origin}#{name}'" if cube.is_stored else f"dataset[{name!r}]"


def _list_variables(cube: Cube) -> str:
    return f"Its variables are: {', '.join(cube.data_names) or 'none'}."
