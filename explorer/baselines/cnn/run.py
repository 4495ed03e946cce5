"""The output directory of a training run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout
from pydantic import NonNegativeInt

from explorer.baselines.cnn.image_io import FULL_RANGE
from explorer.baselines.versioning import VersionedDocument, parse_document
from explorer.core.errors import InputError
from explorer.core.files import is_ignored_filename, write_atomically
from explorer.io.config.options import FILENAME as CONFIG_FILE

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

FORMAT_VERSION = 1
MODEL_FILE = "model.keras"
RECORD_FILE = "run.json"
SPLIT_FILE = "split.csv"
HISTORY_FILE = "history.csv"
CURVES_FILE = "curves.png"
PREDICTIONS_FILE = "predictions.csv"
EMBEDDINGS_FILE = "embeddings.parquet"
METRICS_FILE = "metrics.json"
CHECKPOINT_FILE = "checkpoint.npz"


class RunRecord(VersionedDocument):
    """The keys of run.json that are needed to resume a run."""

    settings: dict[str, Any]
    fingerprint: str
    white: NonNegativeInt | None = FULL_RANGE
    """Absent from runs that scaled 16-bit images over their full range."""


class _RunMetrics(VersionedDocument):
    """The contents of metrics.json."""

    best_epoch: int
    validation: dict[str, Any]
    test: dict[str, Any]


@dataclass(frozen=True)
class Run:
    """The results that `train` wrote to a directory. Each property reads its file on access.

    Parameters
    ----------
    directory : pathlib.Path
        The `out` argument of `train`.
    """

    directory: Path

    @property
    def is_finished(self) -> bool:
        """Whether metrics.json, which is written last, exists."""
        return (self.directory / METRICS_FILE).exists()

    @property
    def record(self) -> dict[str, Any]:
        """The contents of run.json: the hyperparameters, the classes and the images used."""
        return self.read_document(RECORD_FILE, RunRecord).model_dump(exclude_unset=True)

    @property
    def metrics(self) -> dict[str, Any]:
        """The contents of metrics.json: `best_epoch`, and the `validation` and `test` scores."""
        return self.read_document(METRICS_FILE, _RunMetrics).model_dump()

    @property
    def history(self) -> pd.DataFrame:
        """The training and validation accuracy and loss, and the time taken, by epoch."""
        import pandas as pd

        return pd.read_csv(self.directory / HISTORY_FILE, index_col="epoch")

    def scores(self) -> pd.DataFrame:
        """Return the scores on the test split.

        Returns
        -------
        pandas.DataFrame
            One row per class, with the columns `precision`, `recall`, `f1` and `support`.
        """
        import pandas as pd

        test = self.metrics["test"]
        columns = {name: test[name] for name in ("precision", "recall", "f1", "support")}
        return pd.DataFrame(columns, index=pd.Index(test["classes"], name="class"))

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        """Write `content` and the format version to the JSON file `name`, atomically."""
        with write_atomically(self.directory / name) as temporary_path:
            document = {"version": FORMAT_VERSION} | content
            temporary_path.write_text(json.dumps(document, indent=1) + "\n")

    def write_table(self, name: str, columns: Any) -> None:
        """Write `pandas.DataFrame(columns)` to the CSV file `name`, atomically."""
        import pandas as pd

        with write_atomically(self.directory / name) as temporary_path:
            pd.DataFrame(columns).to_csv(temporary_path, index=False)

    def write_embeddings(self, names: list[str], vectors: np.ndarray) -> None:
        """Write the images' vectors, and a dataset.toml that names them unless one exists."""
        import pandas as pd

        with write_atomically(self.directory / EMBEDDINGS_FILE) as temporary_path:
            pd.DataFrame({"path": names, "embedding": list(vectors)}).to_parquet(temporary_path)
        if not (config_path := self.directory / CONFIG_FILE).exists():
            with write_atomically(config_path) as temporary_path:
                temporary_path.write_text(f'embeddings = "{EMBEDDINGS_FILE}"\n')

    @contextmanager
    def lock_directory(self) -> Iterator[None]:
        """Lock the directory for one training process. It must be empty or contain a run."""
        lock = FileLock(self.directory / ".training.lock", blocking=False)
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            names = [
                entry.name
                for entry in self.directory.iterdir()
                if not is_ignored_filename(entry.name)
            ]
            if names and RECORD_FILE not in names:
                raise InputError(
                    f"{self.directory}: contains other files. Choose a new or empty directory."
                )
            lock.acquire()
        except Timeout as error:
            raise InputError(f"{self.directory}: locked by another training run.") from error
        except OSError as error:
            raise InputError(f"{self.directory}: cannot be written ({error.strerror}).") from error
        try:
            yield
        finally:
            lock.release()

    def read_document[Document: VersionedDocument](
        self, name: str, document_type: type[Document]
    ) -> Document:
        """Read the JSON file `name` and validate it as `document_type`."""
        path = self.directory / name
        try:
            return parse_document(document_type, path.read_bytes(), path, FORMAT_VERSION)
        except OSError as error:
            raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
