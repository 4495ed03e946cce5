"""What a backend implements and returns."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from explorer.core.errors import InputError
from explorer.core.scene import Layers, Raster, Scene, Window
from explorer.core.schema import Footprint
from explorer.io.config.options import Config
from explorer.io.formats.rasters import GDAL_SUFFIXES, open_raster
from explorer.io.pairing.mosaic import Mosaic
from explorer.io.request import Request
from explorer.io.urls import is_url


class Backend(Protocol):
    def can_open(self, request: Request) -> bool:
        """Return whether the arguments have a form that this backend reads."""

    def open_scenes(self, request: Request) -> list[Any]:
        """Return a `SceneSet` or `PredictionTable` for each model; none to try the next backend."""


@dataclass(eq=False)
class SceneSet:
    """One model's scenes, by name."""

    model: str
    scenes: Mapping[str, Scene]
    config: Config
    location: str = ""
    identity: str | None = None
    """Identifies the files; None for data that cannot be recognised in another process."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why some of `scenes` are unusable."""
    notes: list[str] = field(default_factory=list)
    is_native: bool = False
    has_separate_predictions: bool = False
    """Each scene stores a prediction, so scenes on one grid are separate observations."""
    is_synthetic: bool = False
    is_partial: bool = False
    """The scenes are only part of a dataset, so their values say nothing about its classes."""
    examples: Mapping[str, str] = field(default_factory=dict)
    """A scene that has each native key. Any scene may lack an optional one."""
    imagery_config: Config | None = None
    """The options for imagery and clouds, if these are another model's."""


class LazyLayers(Mapping[str, Sequence[Raster]]):
    """Opens each role's rasters on first lookup."""

    def __init__(
        self, roles: Collection[str], open_role: Callable[[str], Sequence[Raster]]
    ) -> None:
        self._roles, self._open_role = roles, open_role
        self._opened: dict[str, Sequence[Raster]] = {}

    def __getitem__(self, role: str) -> Sequence[Raster]:
        if role not in self._roles:
            raise KeyError(role)
        if role not in self._opened:
            self._opened[role] = self._open_role(role)
        return self._opened[role]

    def __iter__(self) -> Iterator[str]:
        return iter(self._roles)

    def __len__(self) -> int:
        return len(self._roles)


class RasterScene(Scene):
    """`references` holds each role's paths or open rasters.

    With `rasterize_truth`, the truth is a vector file that takes the prediction's grid.
    """

    def __init__(
        self,
        name: str,
        references: Mapping[str, Sequence[str | Raster]],
        rasterize_truth: Callable[[str, Raster], Raster] | None = None,
    ) -> None:
        self.name, self.roles, self.references = name, references, references
        self.rasterize_truth = rasterize_truth
        self._grid_role = "pred" if rasterize_truth else "truth"

    def open_layers(self) -> Layers:
        base = truth = self.open_base()
        if self.rasterize_truth:
            truth = self.rasterize_truth(str(self.references["truth"][0]), base)
        opened = {self._grid_role: [base], "truth": [truth]}
        references = self.references
        return LazyLayers(
            references, lambda role: opened.get(role) or [_open(r, base) for r in references[role]]
        )

    def open_base(self) -> Raster:
        if self._grid_role not in self.references:
            path = self.references["truth"][0]
            raise InputError(f"{path}: vector truth needs a predicted raster, whose grid it takes.")
        return _open(self.references[self._grid_role][0])

    def read_grid(self) -> Footprint | None:
        paths = self.get_paths(self._grid_role)
        if paths and paths[0].lower().endswith(GDAL_SUFFIXES) and not is_url(paths[0]):
            from explorer.io.formats.gdal import read_cached_grid

            return read_cached_grid(paths[0]) or super().read_grid()
        return super().read_grid()

    def get_paths(self, role: str) -> Sequence[str]:
        return [path for path in self.references.get(role, ()) if isinstance(path, str)]

    def get_signature(self, window: Window | None, sign_file: Callable[[str], str]) -> str:
        return ";".join(
            f"{role}={sign_file(part) if isinstance(part, str) else 'memory'}"
            for role, references in self.references.items()
            for reference in references
            for part in (
                reference.get_paths(window) if isinstance(reference, Mosaic) else [reference]
            )
        )


def _open(reference: str | Raster, base: Raster | None = None) -> Raster:
    if isinstance(reference, str):
        return open_raster(reference, base.shape if base else None)
    return reference
