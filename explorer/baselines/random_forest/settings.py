"""The options of the forest-based methods."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from pydantic import with_config

from explorer.core.errors import InputError, format_unknown_name
from explorer.imaging.superpixels import Superpixels

METHODS = ("forest", "obia", "autocontext")
SPLITS = ("tiles", "groups", "blocks")
DEFAULT_FOLD_COUNT = 5
_DEFAULT_SUPERPIXELS = {"obia": Superpixels("snic", 6), "autocontext": Superpixels("slic", 10)}
_INAPPLICABLE_OPTIONS = {
    "forest": ("iterations", "segment_size", "compactness"),
    "obia": ("iterations",),
    "autocontext": (),
}
_INTEGER_RANGES = {
    "folds": (2, 20),
    "block_size": (2, 1_000_000),
    "buffer": (0, 1_000),
    "iterations": (1, 10),
    "trees": (1, 1_000),
    "samples": (100, 2_000_000),
    "seed": (0, 2**32 - 1),
}


@with_config(extra="forbid")
@dataclass(frozen=True)
class ForestSettings:
    """The options of `explorer.train`, which documents them. They are stored in model.json."""

    method: str
    split: str | None = None
    folds: int | None = None
    block_size: int | None = None
    buffer: int | None = None
    iterations: int = 3
    segment_size: int | None = None
    compactness: float | None = None
    trees: int = 50
    samples: int = 20_000
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(format_unknown_name("method", self.method, METHODS))
        if self.split not in (None, *SPLITS):
            raise InputError(format_unknown_name("split", self.split, SPLITS))
        for name, (low, high) in _INTEGER_RANGES.items():
            value = getattr(self, name)
            if value is not None and not (
                isinstance(value, Integral) and low <= int(value) <= high
            ):
                flag = name.replace("_", "-")
                raise InputError(
                    f"--{flag} must be an integer from {low} to {high:,}, not {value!r}."
                )
        if self.block_size is None and (self.split == "blocks" or self.buffer is not None):
            raise InputError(
                "Blocks need --block-size, in pixels. The Context tab's correlogram suggests one."
            )
        if self.block_size is not None and self.split not in (None, "blocks"):
            raise InputError(f"--block-size requires --split blocks, not --split {self.split}.")
        _ = self.superpixels  # Validate the size and compactness before any tile is read.

    @classmethod
    def from_options(cls, method: str, **options: Any) -> ForestSettings:
        """Create settings from the options that are not None, rejecting inapplicable ones."""
        specified = {name: value for name, value in options.items() if value is not None}
        settings = cls(method, **specified)
        for name in _INAPPLICABLE_OPTIONS[method]:
            if name in specified:
                raise InputError(f"--{name.replace('_', '-')} does not apply to {method}.")
        return settings

    @property
    def superpixels(self) -> Superpixels | None:
        if (defaults := _DEFAULT_SUPERPIXELS.get(self.method)) is None:
            return None
        return Superpixels(
            defaults.algorithm,
            defaults.size if self.segment_size is None else self.segment_size,
            defaults.compactness if self.compactness is None else self.compactness,
        )

    @property
    def stage_count(self) -> int:
        """The number of forests that a pixel passes through."""
        return 1 + self.iterations if self.method == "autocontext" else 1
