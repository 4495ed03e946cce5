"""A columnar table of image regions, such as objects or suspected label errors."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.core.legend import Legend

if TYPE_CHECKING:
    import pandas as pd

    from explorer.engine.query_engine import QueryEngine

MAX_JSON_ROWS = 1_000


@dataclass(frozen=True)
class RegionTable:
    """Columns with at least `tile` (a name), `row`, `col`, `truth` (a code) and `pixels`."""

    legend: Legend
    columns: dict[str, np.ndarray]

    @classmethod
    def from_columns(cls, engine: QueryEngine, columns: Mapping[str, np.ndarray]) -> RegionTable:
        """Sort `columns` by descending ``score`` if present, else by descending ``pixels``.

        Ties are in row-major order of their scene. ``columns["tile"]`` holds indices into
        ``engine.tiles``.
        """
        rank = -columns.get("score", columns["pixels"])
        scenes, rows, cols = columns["tile"], columns["row"], columns["col"]
        if engine.schema.spatial:
            scenes, tops, lefts = engine.scene_layout.locate_tiles(engine.tiles)[scenes].T
            rows, cols = rows + tops, cols + lefts
        order = np.lexsort((cols, rows, scenes, rank))
        columns = {**columns, "tile": np.array(engine.tiles, dtype=object)[columns["tile"]]}
        return cls(engine.legend, {name: column[order] for name, column in columns.items()})

    def __len__(self) -> int:
        return len(self.columns["tile"])

    def __getitem__(self, rows: slice | np.ndarray) -> RegionTable:
        return RegionTable(
            self.legend, {name: column[rows] for name, column in self.columns.items()}
        )

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for values in zip(*(column.tolist() for column in self.columns.values()), strict=True):
            yield dict(zip(self.columns, values, strict=True))

    def to_dataframe(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.columns)


def merge_chunks(chunks: Iterable[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Concatenate the columns of `chunks`, which must not be empty."""
    chunks = list(chunks)
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
